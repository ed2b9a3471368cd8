title: A Workload shrinks to the largest rack
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 3, pods: 110}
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
      podSets: [{name: main, count: 8, minCount: 2, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets: [{wants: 8, count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b1-r1-n1: 3, $b1-r1-n2: 1}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
- do:
  - create: Job/b
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {kueue.x-k8s.io/job-min-parallelism: '2'}}
    spec:
      parallelism: 6
      completions: 6
      template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}}, spec: {requests: {cpu: 1}}}
  expect:
    Workload/job-b: {state: admitted, queue: $q, podSets: [{wants: 6, count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r2-n1: 3}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 7}}}
    Job/b:
      suspend: false
      parallelism: 3
      completions: 6
      queue: q
      pods:
      - nodeSelector: {example.com/pool: $pool}
        gates: [kueue.x-k8s.io/topology]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
