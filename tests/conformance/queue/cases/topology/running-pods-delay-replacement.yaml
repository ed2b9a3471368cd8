title: A node that is not ready is replaced only once the pods on it have ended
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
      allocatable: {cpu: 2, pods: 110}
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
      podSets: [{name: main, count: 1, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  - create: Pod/p
    metadata:
      labels: {kueue.x-k8s.io/podset: main}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {nodeName: $b1-r1-n1, nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, requests: {cpu: 1}}
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Pod/p: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n1}, labels: {kueue.x-k8s.io/podset: main}}
- do: [{status: Node/$b1-r1-n1, conditions: [{type: Ready, status: 'False', reason: Ready, message: '', lastTransitionTime: $now}]}]
  expect: {}
- do:
  - {finish: Pod/p, failed: true}
  - create: Pod/p2
    metadata:
      labels: {kueue.x-k8s.io/podset: main}
      annotations: {kueue.x-k8s.io/workload: a, kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], requests: {cpu: 1}}
  wait: 3
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n2: 1}}]}
    Pod/p2: {nodeSelector: {kubernetes.io/hostname: $b1-r1-n2}, labels: {kueue.x-k8s.io/podset: main}}
