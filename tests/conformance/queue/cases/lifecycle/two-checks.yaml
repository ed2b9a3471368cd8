title: With two checks, one Retry resets both and one Rejected deactivates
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
      admissionChecksStrategy: {admissionChecks: [{name: $c}, {name: $d}]}
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}, LocalQueue/q: {active: Ready}}
- do:
  - create: Workload/a
    metadata: {}
    spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    Workload/a: {state: reserved, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}], checks: {$c: Pending, $d: Pending}}
    ClusterQueue/$q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
- do: [{check: Workload/a, name: $c, state: Ready}]
  expect:
    Workload/a: {state: reserved, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}], checks: {$c: Ready, $d: Pending}}
- do: [{check: Workload/a, name: $d, state: Retry}]
  expect:
    Workload/a:
      state: reserved
      requeued: BackoffFinished
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$c: Pending, $d: Pending}
      evictedFor: [AdmissionCheck]
- do: [{check: Workload/a, name: $c, state: Ready}]
  expect:
    Workload/a:
      state: reserved
      requeued: BackoffFinished
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$c: Ready, $d: Pending}
      evictedFor: [AdmissionCheck]
- do: [{check: Workload/a, name: $d, state: Ready}]
  expect:
    Workload/a:
      state: admitted
      requeued: BackoffFinished
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$c: Ready, $d: Ready}
      evictedFor: [AdmissionCheck]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{check: Workload/a, name: $c, state: Pending}]
  expect:
    Workload/a:
      state: admitted
      requeued: BackoffFinished
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$c: Pending, $d: Ready}
      evictedFor: [AdmissionCheck]
- do: [{check: Workload/a, name: $c, state: Retry}]
  expect:
    Workload/a:
      state: reserved
      requeued: BackoffFinished
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$c: Pending, $d: Pending}
      evictedFor: [AdmissionCheck]
    ClusterQueue/$q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
    LocalQueue/q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
- do: [{check: Workload/a, name: $d, state: Rejected}]
  expect:
    Workload/a:
      state: evicted
      reason: DeactivatedDueToAdmissionCheck
      active: false
      podSets: [{wants: 1}]
      checks: {$c: Pending, $d: Pending}
      evictedFor: [AdmissionCheck, Deactivated/AdmissionCheck]
    ClusterQueue/$q: {active: Ready}
    LocalQueue/q: {active: Ready}
