title: Without ranks pods take the places in turn, and one too many waits for a place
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
      podSets: [{name: main, count: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  - create: Pod/x
    metadata:
      labels: {kueue.x-k8s.io/podset: main}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r1-n1: 1, $b1-r1-n2: 1}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Pod/x: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, labels: {kueue.x-k8s.io/podset: main}}
- do:
  - create: Pod/y
    metadata:
      labels: {kueue.x-k8s.io/podset: main}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  expect: {Pod/y: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n2}, labels: {kueue.x-k8s.io/podset: main}}}
- do:
  - create: Pod/z
    metadata:
      labels: {kueue.x-k8s.io/podset: main}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  expect: {Pod/z: {gates: [kueue.x-k8s.io/topology], labels: {kueue.x-k8s.io/podset: main}}}
- do: [{finish: Pod/x, failed: true}]
  expect: {Pod/z: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, labels: {kueue.x-k8s.io/podset: main}}}
