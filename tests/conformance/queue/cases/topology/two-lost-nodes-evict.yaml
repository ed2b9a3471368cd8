title: Losing two nodes at once evicts
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n2
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n2}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n3
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n3}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n4
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n4}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n5
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n5}}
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
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/a
    spec:
      queueName: q
      podSets: [{name: main, count: 3, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r1-n1: 1, $b1-r1-n2: 1, $b1-r1-n3: 1}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
- do: [{delete: Node/$b1-r1-n1}, {delete: Node/$b1-r1-n2}]
  wait: 3
  expect:
    Workload/a:
      state: admitted
      requeued: NodeFailures
      queue: $q
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r1-n3: 1, $b1-r1-n4: 1, $b1-r1-n5: 1}}]
      evictedFor: [NodeFailures]
