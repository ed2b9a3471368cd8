title: A running Job that grows is stopped, and queued afresh once its pods are gone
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
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {template: {spec: {requests: {cpu: 1}}}, parallelism: 2, completions: 9}
  expect:
    Workload/job-a: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Job/a:
      suspend: false
      parallelism: 2
      completions: 9
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do: [{status: Job/a, active: 2, startTime: $now}]
  expect: {}
- do: [{patch: Job/a, spec: {parallelism: 3}}]
  expect: {ClusterQueue/$q: {active: Ready}, Job/a: {suspend: true, parallelism: 3, completions: 9, queue: q}, Workload/job-a: null}
- do: [{status: Job/a, active: 0}]
  expect:
    Workload/job-a: {state: admitted, queue: $q, podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    Job/a:
      suspend: false
      parallelism: 3
      completions: 9
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
