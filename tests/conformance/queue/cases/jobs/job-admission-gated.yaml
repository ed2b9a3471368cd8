title: A Job with admission gates is queued once all are removed
steps:
- do:
  - create: ResourceFlavor/$f
    spec: {nodeLabels: {example.com/zone: east}, tolerations: [{key: example.com/spot, operator: Exists}]}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups:
      - coveredResources: [cpu, memory]
        flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 8}, {name: memory, nominalQuota: 8Gi}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Job/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {kueue.x-k8s.io/admission-gated-by: 'example.com/one,example.com/two'}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
  expect:
    Workload/job-a: {state: pending, reason: AdmissionGated, podSets: [{wants: 1}]}
    Job/a: {suspend: true, parallelism: 1, completions: 1, queue: q}
- do: [{patch: Job/a, metadata: {annotations: {kueue.x-k8s.io/admission-gated-by: example.com/two}}}]
  expect: {}
- do: [{patch: Job/a, metadata: {annotations: {kueue.x-k8s.io/admission-gated-by: null}}}]
  expect:
    Workload/job-a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Job/a:
      suspend: false
      parallelism: 1
      completions: 1
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
