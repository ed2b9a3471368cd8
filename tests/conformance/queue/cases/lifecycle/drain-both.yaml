title: A Workload drained by its LocalQueue waits until both queues run again
observe: [LocalQueue]
steps:
- do:
  - {create: ResourceFlavor/$f}
  - {create: AdmissionCheck/$c, spec: {controllerName: example.com/x}}
  - {status: AdmissionCheck/$c, conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]}
  - {create: AdmissionCheck/$d, spec: {controllerName: example.com/x}}
  - {status: AdmissionCheck/$d, conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      preemption: {withinClusterQueue: LowerPriority}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}, LocalQueue/q: {active: Ready}}
- do:
  - create: Workload/a
    metadata: {}
    spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do:
  - create: Workload/b
    metadata: {}
    spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    Workload/b: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{patch: LocalQueue/q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/a: {state: evicted, reason: LocalQueueStopped, podSets: [{wants: 1}], evictedFor: [LocalQueueStopped]}
    Workload/b: {state: pending, reason: Inadmissible, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready}
    LocalQueue/q: {active: Stopped}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect: {ClusterQueue/$q: {active: Stopped}}
- do: [{patch: LocalQueue/q, spec: {stopPolicy: None}}]
  expect:
    Workload/a:
      state: evicted
      reason: LocalQueueStopped
      requeued: LocalQueueRestarted
      podSets: [{wants: 1}]
      evictedFor: [LocalQueueStopped]
    ClusterQueue/$q: {active: Stopped, pending: 2}
    LocalQueue/q: {active: ClusterQueueIsInactive, pending: 2}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: Hold}}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/a:
      state: admitted
      requeued: LocalQueueRestarted
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      evictedFor: [LocalQueueStopped]
    Workload/b: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
