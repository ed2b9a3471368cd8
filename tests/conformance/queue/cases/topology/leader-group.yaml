title: A leader goes to the rack of its workers
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 4, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r1-n2
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n2}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r2, kubernetes.io/hostname: $b1-r2-n1}}
    status:
      allocatable: {cpu: 3, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b2-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b2, example.com/rack: r1, kubernetes.io/hostname: $b2-r1-n1}}
    status:
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b2-r1-n2
    metadata: {labels: {example.com/pool: $pool, example.com/block: b2, example.com/rack: r1, kubernetes.io/hostname: $b2-r1-n2}}
    status:
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b2-r1-n3
    metadata: {labels: {example.com/pool: $pool, example.com/block: b2, example.com/rack: r1, kubernetes.io/hostname: $b2-r1-n3}}
    status:
      allocatable: {cpu: 3, pods: 110}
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
      podSets:
      - name: leader
        count: 1
        topologyRequest: {required: example.com/rack, podSetGroupName: g}
        template: {spec: {requests: {cpu: 3}}}
      - name: workers
        count: 4
        topologyRequest: {required: example.com/rack, podSetGroupName: g}
        template: {spec: {requests: {cpu: 1}}}
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets:
      - {name: leader, count: 1, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b2-r1-n3: 1}}
      - {name: workers, count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b2-r1-n1: 2, $b2-r1-n2: 2}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 7}}}
