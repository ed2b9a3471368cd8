title: Reclaiming quota takes the borrower that frees a rack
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
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r3-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r3, kubernetes.io/hostname: $b1-r3-n1}}
    status:
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Topology/$t
    spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
  - {create: ResourceFlavor/$f, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool}}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 4}]}]}]
      cohortName: $c
      preemption: {reclaimWithinCohort: Any}
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  - create: ClusterQueue/$r
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 4}]}]}]
      cohortName: $c
  - {create: LocalQueue/r, spec: {clusterQueue: $r}}
  expect: {ClusterQueue/$q: {active: Ready}, ClusterQueue/$r: {active: Ready}}
- do:
  - create: Workload/big
    spec:
      queueName: r
      priority: 5
      podSets: [{name: main, count: 4, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/big:
      state: admitted
      priority: 5
      queue: $r
      podSets: [{count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b1-r1-n1: 4}}]
    ClusterQueue/$r: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
- do:
  - create: Workload/s1
    spec:
      queueName: r
      priority: 1
      podSets: [{name: main, count: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/s1:
      state: admitted
      priority: 1
      queue: $r
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r2-n1: 2}}]
    ClusterQueue/$r: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 6}}, borrowed: {$f: {cpu: 2}}}
- do:
  - create: Workload/s2
    spec:
      queueName: r
      priority: 2
      podSets: [{name: main, count: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/s2:
      state: admitted
      priority: 2
      queue: $r
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r3-n1: 2}}]
    ClusterQueue/$r: {active: Ready, reserving: 3, admitted: 3, usage: {$f: {cpu: 8}}, borrowed: {$f: {cpu: 4}}}
- do:
  - create: Workload/owner
    spec:
      queueName: q
      podSets: [{name: main, count: 4, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect: {Workload/owner: {state: pending, podSets: [{wants: 4}]}, ClusterQueue/$q: {active: Ready, pending: 1}}
