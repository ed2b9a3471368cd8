title: A preempted Workload that is deactivated keeps its reason and stays out until reactivated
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
    spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}], priority: 5}
  expect:
    Workload/a:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/b: {state: admitted, priority: 5, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{patch: Workload/a, spec: {active: false}}]
  expect:
    Workload/a:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      active: false
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{finish: Workload/b}]
  expect: {Workload/b: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}, LocalQueue/q: {active: Ready}}
- do: [{patch: Workload/a, spec: {active: true}}]
  expect:
    Workload/a:
      state: admitted
      requeued: Preempted
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      evictedFor: [Preempted]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
