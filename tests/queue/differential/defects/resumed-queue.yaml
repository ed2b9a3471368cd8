title: After a drain, a Workload of lower priority takes the place of the drained one
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/high
    spec: {queueName: q, priority: 9, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/high: {state: admitted, priority: 9, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/high: {state: evicted, reason: ClusterQueueStopped, priority: 9, podSets: [{wants: 1}], evictedFor: [ClusterQueueStopped]}
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{create: Workload/low, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}]
  expect: {Workload/low: {state: pending, reason: Inadmissible, podSets: [{wants: 1}]}, ClusterQueue/$q: {active: Stopped, pending: 2}}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/high:
      state: evicted
      reason: ClusterQueueStopped
      requeued: ClusterQueueRestarted
      priority: 9
      podSets: [{wants: 1}]
      evictedFor: [ClusterQueueStopped]
    Workload/low: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
