title: A queue waits for its Topology, which stays while a flavor names it
observe: [Topology]
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 3, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - {create: ResourceFlavor/$f, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool}}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 100}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  - create: Workload/a
    spec:
      queueName: q
      podSets: [{name: main, count: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a: {state: pending, reason: Inadmissible, podSets: [{wants: 2}]}
    ClusterQueue/$q: {active: TopologyNotFound, pending: 1}
- do:
  - create: Topology/$t
    spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r1-n1: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Topology/$t: {}
- do: [{delete: Topology/$t}]
  expect: {Topology/$t: {deleting: true}}
- do: [{delete: Workload/a}, {delete: ClusterQueue/$q}, {delete: ResourceFlavor/$f}]
  expect: {Workload/a: null, ClusterQueue/$q: null, Topology/$t: null}
