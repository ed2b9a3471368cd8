title: A pod set that asks for nothing has no flavor to be placed in
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 4, pods: 110}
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
      podSets: [{name: main, count: 1, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {}}}}]
  - {create: Workload/b, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {}}}}]}}
  expect:
    Workload/a: {state: pending, podSets: [{wants: 1}]}
    Workload/b: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 2}
- do:
  - create: Workload/c
    spec:
      queueName: q
      podSets:
      - {name: idle, count: 0, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}
      - {name: main, count: 1, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}
  expect:
    Workload/c:
      state: admitted
      queue: $q
      podSets:
      - {count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}
      - {name: idle, flavors: {cpu: $f}, usage: {cpu: 0}}
    ClusterQueue/$q: {active: Ready, pending: 2, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
