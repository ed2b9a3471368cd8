title: A Workload goes on to the next flavor when the nodes of the first are full
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata:
      labels:
        example.com/pool: $pool
        example.com/block: b1
        example.com/rack: r1
        kubernetes.io/hostname: $b1-r1-n1
        example.com/kind: a
    status:
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n2
    metadata:
      labels:
        example.com/pool: $pool
        example.com/block: b1
        example.com/rack: r1
        kubernetes.io/hostname: $b1-r1-n2
        example.com/kind: b
    status:
      allocatable: {cpu: 4, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Topology/$t
    spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
  - {create: ResourceFlavor/$f, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool, example.com/kind: a}}}
  - {create: ResourceFlavor/$g, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool, example.com/kind: b}}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups:
      - coveredResources: [cpu]
        flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 100}]}, {name: $g, resources: [{name: cpu, nominalQuota: 100}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/a
    spec:
      queueName: q
      podSets: [{name: main, count: 3, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 3, flavors: {cpu: $g}, usage: {cpu: 3}, topology: {$b1-r1-n2: 3}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$g: {cpu: 3}}}
- do:
  - create: Workload/b
    spec:
      queueName: q
      podSets: [{name: main, count: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/b: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r1-n1: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 2}, $g: {cpu: 3}}}
- do:
  - create: Workload/c
    spec:
      queueName: q
      podSets: [{name: main, count: 1, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/c: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $g}, usage: {cpu: 1}, topology: {$b1-r1-n2: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 3, admitted: 3, usage: {$f: {cpu: 2}, $g: {cpu: 4}}}
