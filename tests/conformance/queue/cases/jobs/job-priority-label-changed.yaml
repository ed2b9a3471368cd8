title: A waiting Job moves to another priority class, and one with a misspelt class is not queued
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
  - {create: WorkloadPriorityClass/$low, value: 1}
  - {create: WorkloadPriorityClass/$high, value: 9}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Job/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/priority-class: $low}}
    spec: {template: {spec: {requests: {cpu: 9}}}}
  - create: Job/b
    metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/priority-class: $later}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
  expect:
    Workload/job-a: {state: pending, priority: 1, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1}
    Job/a: {suspend: true, parallelism: 1, completions: 1, queue: q}
    Job/b: {suspend: true, parallelism: 1, completions: 1, queue: q}
- do: [{patch: Job/a, metadata: {labels: {kueue.x-k8s.io/priority-class: $high}}}]
  expect: {Workload/job-a: {state: pending, priority: 9, podSets: [{wants: 1}]}}
- do: [{patch: Job/a, metadata: {labels: {kueue.x-k8s.io/priority-class: null}}, rejected: true}]
  expect: {}
