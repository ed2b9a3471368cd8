title: Generated from the seed 12
generated: true
observe: [LocalQueue, Cohort]
steps:
- do:
  - {create: ResourceFlavor/$f, spec: {nodeLabels: {example.com/pool: f}}}
  - {create: AdmissionCheck/$check, spec: {controllerName: example.com/check}}
  - status: AdmissionCheck/$check
    conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]
  - {create: Cohort/$root, spec: {}}
  - {create: Cohort/$left, spec: {parentName: $root}}
  - create: ClusterQueue/$a
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: LowerPriority}
      cohortName: $root
      admissionChecksStrategy: {admissionChecks: [{name: $check, onFlavors: [$f]}]}
  - {create: LocalQueue/a, spec: {clusterQueue: $a}}
  - create: ClusterQueue/$b
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0, lendingLimit: 0}]}]}]
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: Never}
      cohortName: $root
  - {create: LocalQueue/b, spec: {clusterQueue: $b}}
  expect:
    ClusterQueue/$a: {active: Ready}
    ClusterQueue/$b: {active: Ready}
    LocalQueue/a: {active: Ready}
    LocalQueue/b: {active: Ready}
    Cohort/$root: {}
    Cohort/$left: {}
- do:
  - create: Workload/w0
    spec: {queueName: a, priority: 14, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 1}
    Workload/w0: {state: pending, priority: 14, podSets: [{wants: 3}], checks: {$check: Pending}}
- do:
  - create: Workload/w1
    spec: {queueName: b, priority: 5, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w1: {state: admitted, priority: 5, queue: $b, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w2
    spec: {queueName: a, priority: 27, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 1, reserving: 1, reserved: {$f: {cpu: 2}}}
    ClusterQueue/$b: {active: Ready, pending: 1}
    LocalQueue/a: {active: Ready, reserving: 1, reserved: {$f: {cpu: 2}}}
    LocalQueue/b: {active: Ready}
    Workload/w1:
      state: evicted
      reason: Preempted
      preempted: InCohortReclamation
      requeued: Preempted
      priority: 5
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/w2:
      state: reserved
      priority: 27
      queue: $a
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]
      checks: {$check: Pending}
- do:
  - create: Workload/w3
    spec: {queueName: a, priority: 28, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 2, reserving: 1, reserved: {$f: {cpu: 2}}}
    Workload/w3: {state: pending, priority: 28, podSets: [{wants: 3}], checks: {$check: Pending}}
- do:
  - create: Workload/w4
    spec: {queueName: a, priority: 7, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}, minCount: 1}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 3, reserving: 1, reserved: {$f: {cpu: 2}}}
    Workload/w4: {state: pending, priority: 7, podSets: [{wants: 2}], checks: {$check: Pending}}
- do:
  - create: Workload/w5
    spec: {queueName: a, priority: 37, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 3, reserving: 2, reserved: {$f: {cpu: 2}}}
    LocalQueue/a: {active: Ready, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w2:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 27
      podSets: [{wants: 2}]
      checks: {$check: Pending}
      evictedFor: [Preempted]
    Workload/w4:
      state: reserved
      priority: 7
      queue: $a
      podSets: [{wants: 2, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]
      checks: {$check: Pending}
    Workload/w5:
      state: reserved
      priority: 37
      queue: $a
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]
      checks: {$check: Pending}
- do: [{check: Workload/w2, name: $check, state: Ready}]
  expect:
    Workload/w2:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 27
      podSets: [{wants: 2}]
      checks: {$check: Ready}
      evictedFor: [Preempted]
- do:
  - create: Workload/w7
    spec: {queueName: a, priority: 20, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 4, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w7: {state: pending, priority: 20, podSets: [{wants: 2}], checks: {$check: Pending}}
- do: [{finish: Workload/w2}]
  expect:
    ClusterQueue/$a: {active: Ready, pending: 3, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w2: {state: finished, reason: Succeeded}
- do:
  - create: Workload/w9
    spec: {queueName: a, priority: 22, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 4, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w9: {state: pending, priority: 22, podSets: [{wants: 2}], checks: {$check: Pending}}
- do:
  - create: Workload/w10
    spec: {queueName: a, priority: 36, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 5, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w4:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 7
      podSets: [{wants: 2}]
      checks: {$check: Pending}
      evictedFor: [Preempted]
    Workload/w10:
      state: reserved
      priority: 36
      queue: $a
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]
      checks: {$check: Pending}
- do:
  - patch: ClusterQueue/$a
    spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]}
  expect: {}
- do:
  - create: Workload/w12
    spec: {queueName: a, priority: 17, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}, minCount: 1}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 6, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w12: {state: pending, priority: 17, podSets: [{wants: 3}], checks: {$check: Pending}}
- do: [{patch: Workload/w12, spec: {active: false}}]
  expect:
    ClusterQueue/$a: {active: Ready, pending: 5, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w12:
      state: evicted
      reason: Deactivated
      active: false
      priority: 17
      podSets: [{wants: 3}]
      checks: {$check: Pending}
      evictedFor: [Deactivated]
- do:
  - create: Workload/w14
    spec: {queueName: a, priority: 16, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 6, reserving: 2, reserved: {$f: {cpu: 2}}}
    Workload/w14: {state: pending, priority: 16, podSets: [{wants: 2}], checks: {$check: Pending}}
- do: [{delete: Workload/w4}]
  expect: {ClusterQueue/$a: {active: Ready, pending: 5, reserving: 2, reserved: {$f: {cpu: 2}}}, Workload/w4: null}
