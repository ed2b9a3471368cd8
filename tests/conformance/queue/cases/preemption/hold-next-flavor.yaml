title: A Workload whose first flavor is kept for a StrictFIFO head goes on to the next, and may preempt there
steps:
- do:
  - {create: ResourceFlavor/$f, spec: {nodeLabels: {example.com/pool: f}}}
  - {create: ResourceFlavor/$g}
  - create: ClusterQueue/$strict
    spec:
      namespaceSelector: {}
      cohortName: $all
      queueingStrategy: StrictFIFO
      resourceGroups:
      - coveredResources: [cpu]
        flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}, {name: $g, resources: [{name: cpu, nominalQuota: 0}]}]
  - {create: LocalQueue/strict, spec: {clusterQueue: $strict}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      cohortName: $all
      preemption: {withinClusterQueue: LowerPriority}
      resourceGroups:
      - coveredResources: [cpu]
        flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0}]}, {name: $g, resources: [{name: cpu, nominalQuota: 1}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$strict: {active: Ready}, ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/borrower
    spec: {queueName: q, priority: 2, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/borrower: {state: admitted, priority: 2, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}}
- do:
  - create: Workload/low
    spec:
      queueName: q
      podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}, nodeSelector: {example.com/pool: g}}}}]
  expect:
    Workload/low: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $g}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 1}, $g: {cpu: 1}}, borrowed: {$f: {cpu: 1}}}
- do:
  - {create: Workload/head, spec: {queueName: strict, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}}
  expect: {Workload/head: {state: pending, podSets: [{wants: 1}]}, ClusterQueue/$strict: {active: Ready, pending: 1}}
- do:
  - create: Workload/high
    spec: {queueName: q, priority: 1, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/low:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      podSets: [{wants: 1}]
      evictedFor: [Preempted]
    Workload/high: {state: admitted, priority: 1, queue: $q, podSets: [{count: 1, flavors: {cpu: $g}, usage: {cpu: 1}}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 2, admitted: 2, usage: {$f: {cpu: 1}, $g: {cpu: 1}}, borrowed: {$f: {cpu: 1}}}
