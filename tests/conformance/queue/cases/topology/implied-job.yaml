title: A Job without annotations is placed too in a queue that has only such flavors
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
  - create: Job/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {parallelism: 4, completions: 4, template: {metadata: {annotations: {}}, spec: {requests: {cpu: 1}}}}
  expect:
    Workload/job-a:
      state: admitted
      queue: $q
      podSets: [{count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b1-r1-n1: 2, $b1-r1-n2: 2}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    Job/a:
      suspend: false
      parallelism: 4
      completions: 4
      queue: q
      pods:
      - nodeSelector: {example.com/pool: $pool}
        gates: [kueue.x-k8s.io/topology]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do:
  - create: Job/b
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      parallelism: 1
      completions: 1
      template: {metadata: {annotations: {kueue.x-k8s.io/podset-unconstrained-topology: 'true'}}, spec: {requests: {cpu: 1}}}
  expect:
    Workload/job-b: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n2: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 5}}}
    Job/b:
      suspend: false
      parallelism: 1
      completions: 1
      queue: q
      pods:
      - nodeSelector: {example.com/pool: $pool}
        gates: [kueue.x-k8s.io/topology]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
