title: The workers' ranks start after their leader's
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 2, pods: 110}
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
        topologyRequest: {required: example.com/rack, podIndexLabel: example.com/index, podSetGroupName: g}
        template: {spec: {requests: {cpu: 1}}}
      - name: workers
        count: 3
        topologyRequest: {required: example.com/rack, podIndexLabel: example.com/index, podSetGroupName: g}
        template: {spec: {requests: {cpu: 1}}}
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets:
      - {name: leader, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}
      - {name: workers, count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r1-n1: 1, $b1-r1-n2: 1, $b1-r1-n3: 1}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
- do:
  - create: Pod/w
    metadata:
      labels: {kueue.x-k8s.io/podset: workers, example.com/index: '3'}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  - create: Pod/x
    metadata:
      labels: {kueue.x-k8s.io/podset: workers, example.com/index: '2'}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  - create: Pod/y
    metadata:
      labels: {kueue.x-k8s.io/podset: workers, example.com/index: '1'}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  - create: Pod/z
    metadata:
      labels: {kueue.x-k8s.io/podset: leader, example.com/index: '0'}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  expect:
    Pod/w: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n3}, labels: {example.com/index: '3', kueue.x-k8s.io/podset: workers}}
    Pod/x: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n2}, labels: {example.com/index: '2', kueue.x-k8s.io/podset: workers}}
    Pod/y: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, labels: {example.com/index: '1', kueue.x-k8s.io/podset: workers}}
    Pod/z: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, labels: {example.com/index: '0', kueue.x-k8s.io/podset: leader}}
