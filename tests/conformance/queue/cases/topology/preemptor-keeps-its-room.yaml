title: Room that a slow victim leaves is kept for the preemptor
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 4, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r2, kubernetes.io/hostname: $b1-r2-n1}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Topology/$t
    spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
  - {create: ResourceFlavor/$f, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool}}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 100}]}]}]
      preemption: {withinClusterQueue: LowerPriority}
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/low
    metadata: {labels: {example.com/slow-to-stop: 'true'}}
    spec:
      queueName: q
      priority: 1
      podSets: [{name: main, count: 3, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/low:
      state: admitted
      priority: 1
      queue: $q
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r1-n1: 3}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
- do:
  - create: Workload/high
    spec:
      queueName: q
      priority: 9
      podSets: [{name: main, count: 4, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/low:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      priority: 1
      queue: $q
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r1-n1: 3}}]
      evictedFor: [Preempted]
    Workload/high: {state: pending, priority: 9, podSets: [{wants: 4}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
- do:
  - create: Workload/small
    spec:
      queueName: q
      priority: 2
      podSets: [{name: main, count: 1, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/small: {state: pending, priority: 2, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 2, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
- do: [{patch: Workload/low, metadata: {labels: {example.com/slow-to-stop: null}}}]
  expect:
    Workload/low:
      state: evicted
      reason: Preempted
      preempted: InClusterQueue
      requeued: Preempted
      priority: 1
      podSets: [{wants: 3}]
      evictedFor: [Preempted]
    Workload/high:
      state: admitted
      priority: 9
      queue: $q
      podSets: [{count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b1-r1-n1: 4}}]
    Workload/small:
      state: admitted
      priority: 2
      queue: $q
      podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r2-n1: 1}}]
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}}
