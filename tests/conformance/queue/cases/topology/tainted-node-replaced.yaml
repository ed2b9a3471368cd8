title: A new taint moves the pods that do not tolerate it
steps:
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 2, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r2, kubernetes.io/hostname: $b1-r2-n1}}
    status:
      allocatable: {cpu: 3, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b2-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b2, example.com/rack: r1, kubernetes.io/hostname: $b2-r1-n1}}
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
      podSets: [{name: main, count: 1, topologyRequest: {preferred: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do:
  - create: Workload/b
    spec:
      queueName: q
      podSets:
      - name: main
        count: 1
        topologyRequest: {preferred: example.com/rack}
        template: {spec: {requests: {cpu: 1}, tolerations: [{key: example.com/repair, operator: Exists}]}}
  expect:
    Workload/b: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 2}}}
- do: [{patch: Node/$b1-r1-n1, spec: {taints: [{key: example.com/repair, effect: NoExecute}]}}]
  wait: 3
  expect:
    Workload/a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r2-n1: 1}}]}
