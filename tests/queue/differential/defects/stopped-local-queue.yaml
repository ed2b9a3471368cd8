title: Quota that a drained LocalQueue releases wakes nobody
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  - {create: LocalQueue/other, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do: [{create: Workload/first, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}]
  expect:
    Workload/first: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do:
  - create: Workload/second
    spec: {queueName: other, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/second: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do: [{patch: LocalQueue/q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/first: {state: evicted, reason: LocalQueueStopped, podSets: [{wants: 1}], evictedFor: [LocalQueueStopped]}
    ClusterQueue/$q: {active: Ready, pending: 1}
