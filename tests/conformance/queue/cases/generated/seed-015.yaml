title: Generated from the seed 15
config: {fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}}
generated: true
observe: [LocalQueue, Cohort]
steps:
- do:
  - {create: ResourceFlavor/$f, spec: {nodeLabels: {example.com/pool: f}}}
  - {create: AdmissionCheck/$check, spec: {controllerName: example.com/check}}
  - status: AdmissionCheck/$check
    conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]
  - {create: Cohort/$root, spec: {fairSharing: {weight: 500m}}}
  - create: ClusterQueue/$a
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0, borrowingLimit: 1}]}]}]
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: LowerPriority}
      cohortName: $root
      fairSharing: {weight: 2}
  - {create: LocalQueue/a, spec: {clusterQueue: $a}}
  - create: ClusterQueue/$b
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
      cohortName: $root
  - {create: LocalQueue/b, spec: {clusterQueue: $b}}
  expect:
    ClusterQueue/$a: {active: Ready}
    ClusterQueue/$b: {active: Ready}
    LocalQueue/a: {active: Ready}
    LocalQueue/b: {active: Ready}
    Cohort/$root: {}
- do:
  - create: Workload/w0
    spec: {queueName: b, priority: 26, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w0: {state: admitted, priority: 26, queue: $b, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w1
    spec: {queueName: a, priority: 31, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}, share: 250}
    LocalQueue/a: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w1: {state: admitted, priority: 31, queue: $a, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
- do:
  - create: Workload/w2
    spec: {queueName: b, priority: 5, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w2: {state: pending, priority: 5, podSets: [{wants: 2}]}
- do:
  - create: Workload/w3
    spec: {queueName: b, priority: 29, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, pending: 2, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w3: {state: pending, priority: 29, podSets: [{wants: 3}]}
- do:
  - create: Workload/w4
    spec: {queueName: b, priority: 23, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$b: {active: Ready, pending: 3, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Workload/w4: {state: pending, priority: 23, podSets: [{wants: 2}]}
- do:
  - create: Workload/w5
    spec: {queueName: a, priority: 28, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}, share: 250}
    Workload/w5: {state: pending, priority: 28, podSets: [{wants: 2}]}
- do:
  - create: Workload/w6
    spec: {queueName: a, priority: 20, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 2, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}, share: 250}
    Workload/w6: {state: pending, priority: 20, podSets: [{wants: 2}]}
- do:
  - create: Workload/w7
    spec: {queueName: b, priority: 34, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    ClusterQueue/$a: {active: Ready, pending: 3}
    ClusterQueue/$b: {active: Ready, pending: 4, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    LocalQueue/a: {active: Ready}
    LocalQueue/b: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Workload/w0:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 26
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/w1:
      state: evicted
      reason: Preempted
      preempted: InCohortFairSharing
      requeued: Preempted
      priority: 31
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/w7: {state: admitted, priority: 34, queue: $b, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
- do: [{finish: Workload/w3}]
  expect:
    ClusterQueue/$b: {active: Ready, pending: 3, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Workload/w3: {state: finished, reason: Succeeded}
- do: [{finish: Workload/w4}]
  expect:
    ClusterQueue/$b: {active: Ready, pending: 2, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Workload/w4: {state: finished, reason: Succeeded}
- do: [{finish: Workload/w5}]
  expect: {ClusterQueue/$a: {active: Ready, pending: 2}, Workload/w5: {state: finished, reason: Succeeded}}
- do:
  - create: Workload/w11
    spec: {queueName: a, priority: 38, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 2}}}}]}
  expect: {ClusterQueue/$a: {active: Ready, pending: 3}, Workload/w11: {state: pending, priority: 38, podSets: [{wants: 2}]}}
- do:
  - create: Workload/w12
    spec: {queueName: a, priority: 2, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}}]}
  expect: {ClusterQueue/$a: {active: Ready, pending: 4}, Workload/w12: {state: pending, priority: 2, podSets: [{wants: 2}]}}
- do:
  - create: Workload/w13
    spec: {queueName: a, priority: 15, podSets: [{name: main, count: 3, template: {spec: {requests: {cpu: 1}}}}]}
  expect: {ClusterQueue/$a: {active: Ready, pending: 5}, Workload/w13: {state: pending, priority: 15, podSets: [{wants: 3}]}}
- do:
  - create: Workload/w14
    spec: {queueName: b, priority: 0, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}, minCount: 1}]}
  expect:
    ClusterQueue/$b: {active: Ready, pending: 3, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Workload/w14: {state: pending, podSets: [{wants: 2}]}
- do:
  - create: Workload/w15
    spec: {queueName: a, priority: 6, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect: {ClusterQueue/$a: {active: Ready, pending: 6}, Workload/w15: {state: pending, priority: 6, podSets: [{wants: 1}]}}
