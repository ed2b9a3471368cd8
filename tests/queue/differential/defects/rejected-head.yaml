title: A preempted Workload whose check is rejected blocks a StrictFIFO queue
steps:
- do:
  - {create: ResourceFlavor/$f}
  - {create: AdmissionCheck/$check, spec: {controllerName: example.com/check}}
  - status: AdmissionCheck/$check
    conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      queueingStrategy: StrictFIFO
      admissionChecksStrategy: {admissionChecks: [{name: $check}]}
      preemption: {withinClusterQueue: LowerPriority}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/victim
    spec: {queueName: q, priority: 1, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    Workload/victim:
      state: reserved
      priority: 1
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$check: Pending}
    ClusterQueue/$q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
- do:
  - create: Workload/high
    spec: {queueName: q, priority: 2, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/victim:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 1
      podSets: [{wants: 1}]
      checks: {$check: Pending}
      evictedFor: [Preempted]
    Workload/high:
      state: reserved
      priority: 2
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]
      checks: {$check: Pending}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, reserved: {$f: {cpu: 1}}}
- do: [{create: Workload/small, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}]
  expect:
    Workload/small: {state: pending, podSets: [{wants: 1}], checks: {$check: Pending}}
    ClusterQueue/$q: {active: Ready, pending: 2, reserving: 1, reserved: {$f: {cpu: 1}}}
- do: [{check: Workload/victim, name: $check, state: Rejected}]
  expect:
    Workload/victim:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 1
      podSets: [{wants: 1}]
      checks: {$check: Rejected}
      evictedFor: [Preempted]
