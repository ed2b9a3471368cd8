title: A new value of a priority class lets its Workloads preempt and be preempted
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
  - {create: WorkloadPriorityClass/$p, value: 1}
  expect: {ClusterQueue/$q: {active: Ready}, LocalQueue/q: {active: Ready}}
- do:
  - create: Workload/a
    metadata: {}
    spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}], priority: 3}
  expect:
    Workload/a: {state: admitted, priority: 3, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do:
  - create: Workload/b
    metadata: {}
    spec:
      queueName: q
      podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]
      priority: 1
      priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: $p}
  expect:
    Workload/b: {state: pending, priority: 1, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{patch: WorkloadPriorityClass/$p, value: 9}]
  expect:
    Workload/a:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 3
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/b: {state: admitted, priority: 9, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
- do: [{patch: WorkloadPriorityClass/$p, value: 0}]
  expect:
    Workload/a:
      state: admitted
      requeued: Preempted
      priority: 3
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      evictedFor: [Preempted]
    Workload/b:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
