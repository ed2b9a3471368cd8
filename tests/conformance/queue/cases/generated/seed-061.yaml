title: Generated from the seed 61
generated: true
observe: [LocalQueue, Cohort]
steps:
- do:
  - {create: ResourceFlavor/$f, spec: {nodeLabels: {example.com/pool: f}}}
  - {create: Cohort/$root, spec: {}}
  - create: Cohort/$left
    spec:
      parentName: $root
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
  - create: ClusterQueue/$a
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: Any}
      cohortName: $left
  - {create: LocalQueue/a, spec: {clusterQueue: $a}}
  - create: ClusterQueue/$b
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1, lendingLimit: 0}]}]}]
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority}}
      cohortName: $root
  - {create: LocalQueue/b, spec: {clusterQueue: $b}}
  - create: ClusterQueue/$c
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
      cohortName: $left
  - {create: LocalQueue/c, spec: {clusterQueue: $c}}
  expect:
    ClusterQueue/$a: {active: Ready}
    ClusterQueue/$b: {active: Ready}
    ClusterQueue/$c: {active: Ready}
    LocalQueue/a: {active: Ready}
    LocalQueue/b: {active: Ready}
    LocalQueue/c: {active: Ready}
    Cohort/$root: {}
    Cohort/$left: {}
- do:
  - create: Workload/w0
    spec: {queueName: b, priority: 11, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}, borrowed: {$f: {cpu: 2}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    Workload/w0: {state: admitted, priority: 11, queue: $b, podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]}
- do:
  - create: Workload/w1
    spec: {queueName: a, priority: 16, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w1: {state: admitted, priority: 16, queue: $a, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w2
    spec: {queueName: c, priority: 26, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$c: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/c: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w2: {state: admitted, priority: 26, queue: $c, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w3
    spec: {queueName: b, priority: 37, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 4}}, borrowed: {$f: {cpu: 3}}}
    LocalQueue/b: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 4}}}
    Workload/w3: {state: admitted, priority: 37, queue: $b, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do: [{finish: Workload/w2}]
  expect: {ClusterQueue/$c: {active: Ready}, LocalQueue/c: {active: Ready}, Workload/w2: {state: finished, reason: Succeeded}}
- do: [{finish: Workload/w3}]
  expect:
    ClusterQueue/$b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}, borrowed: {$f: {cpu: 2}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    Workload/w3: {state: finished, reason: Succeeded}
- do: [{patch: ClusterQueue/$a, spec: {stopPolicy: Hold}}]
  expect:
    ClusterQueue/$a: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/a: {active: ClusterQueueIsInactive, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do:
  - create: Workload/w7
    spec: {queueName: a, priority: 3, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    ClusterQueue/$a: {active: Stopped, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w7: {state: pending, priority: 3, podSets: [{wants: 2}]}
- do: [{patch: ClusterQueue/$a, spec: {stopPolicy: None}}]
  expect:
    ClusterQueue/$a: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}, borrowed: {$f: {cpu: 3}}}
    ClusterQueue/$b: {active: Ready, pending: 1}
    LocalQueue/a: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}}
    LocalQueue/b: {active: Ready}
    Workload/w0:
      state: evicted
      reason: Preempted
      preempted: InCohortReclamation
      requeued: Preempted
      priority: 11
      podSets: [{wants: 3}]
      evictedFor: [Preempted]
    Workload/w7: {state: admitted, priority: 3, queue: $a, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 4}}]}
- do: [{finish: Workload/w1}]
  expect:
    ClusterQueue/$a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}, borrowed: {$f: {cpu: 2}}}
    ClusterQueue/$b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}, borrowed: {$f: {cpu: 2}}}
    LocalQueue/a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    Workload/w0:
      state: admitted
      requeued: Preempted
      priority: 11
      queue: $b
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]
      evictedFor: [Preempted]
    Workload/w1: {state: finished, reason: Succeeded}
- do:
  - create: Workload/w10
    spec: {queueName: a, priority: 0, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}, borrowed: {$f: {cpu: 3}}}
    ClusterQueue/$b: {active: Ready, pending: 1}
    LocalQueue/a: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}}
    LocalQueue/b: {active: Ready}
    Workload/w0:
      state: evicted
      reason: Preempted
      preempted: InCohortReclamation
      requeued: Preempted
      priority: 11
      podSets: [{wants: 3}]
      evictedFor: [Preempted]
    Workload/w10: {state: admitted, queue: $a, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w11
    spec: {queueName: c, priority: 17, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$c: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/c: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w11: {state: admitted, priority: 17, queue: $c, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w12
    spec: {queueName: a, priority: 12, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 1, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}, borrowed: {$f: {cpu: 3}}}
    Workload/w10:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/w12: {state: admitted, priority: 12, queue: $a, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w13
    spec: {queueName: b, priority: 2, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w13: {state: admitted, priority: 2, queue: $b, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w14
    spec: {queueName: c, priority: 9, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$c: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w14: {state: pending, priority: 9, podSets: [{wants: 3}]}
- do: [{patch: Workload/w14, spec: {active: false}}]
  expect:
    ClusterQueue/$c: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w14: {state: evicted, reason: Deactivated, active: false, priority: 9, podSets: [{wants: 3}], evictedFor: [Deactivated]}
