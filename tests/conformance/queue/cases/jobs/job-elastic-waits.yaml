title: An elastic Job runs on while its larger Workload waits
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
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {kueue.x-k8s.io/elastic-job: 'true'}}
    spec: {template: {spec: {requests: {cpu: 1}}}, parallelism: 2, completions: 50}
  expect:
    Workload/job-a: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Job/a:
      suspend: false
      parallelism: 2
      completions: 50
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        gates: [kueue.x-k8s.io/elastic-job]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do: [{patch: Job/a, spec: {parallelism: 9}}]
  expect:
    Workload/job-a+: {state: pending, podSets: [{wants: 9}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Job/a:
      suspend: false
      parallelism: 9
      completions: 50
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        gates: [kueue.x-k8s.io/elastic-job]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do: [{patch: Job/a, spec: {parallelism: 6}}]
  expect:
    Workload/job-a: {state: finished, reason: WorkloadSliceReplaced}
    Workload/job-a+: {state: admitted, queue: $q, podSets: [{count: 6, flavors: {cpu: $f}, usage: {cpu: 6}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 6}}}
    Job/a:
      suspend: false
      parallelism: 6
      completions: 50
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        gates: [kueue.x-k8s.io/elastic-job]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do: [{finish: Job/a}]
  expect: {Workload/job-a+: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
