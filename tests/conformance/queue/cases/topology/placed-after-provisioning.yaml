title: With a provisioning check, nodes are chosen once it has passed
steps:
- do:
  - {create: AdmissionCheck/$check, spec: {controllerName: kueue.x-k8s.io/provisioning-request}}
  - status: AdmissionCheck/$check
    conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]
  - create: Topology/$t
    spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
  - {create: ResourceFlavor/$f, spec: {topologyName: $t, nodeLabels: {example.com/pool: $pool}}}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 100}]}]}]
      admissionChecksStrategy: {admissionChecks: [{name: $check}]}
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Workload/a
    spec:
      queueName: q
      podSets: [{name: main, count: 3, topologyRequest: {required: example.com/rack}, template: {spec: {requests: {cpu: 1}}}}]
  expect:
    Workload/a: {state: reserved, queue: $q, podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}], checks: {$check: Pending}}
    ClusterQueue/$q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 3}}}
- do:
  - create: Node/$b1-r1-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r1, kubernetes.io/hostname: $b1-r1-n1}}
    status:
      allocatable: {cpu: 3, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n1
    metadata:
      labels:
        example.com/pool: $pool
        example.com/block: b1
        example.com/rack: r2
        kubernetes.io/hostname: $b1-r2-n1
        example.com/batch: new
    status:
      allocatable: {cpu: 4, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  expect: {}
- do: [{check: Workload/a, name: $check, state: Ready, podSetUpdates: [{name: main, nodeSelector: {example.com/batch: new}}]}]
  wait: 3
  expect:
    Workload/a:
      state: admitted
      queue: $q
      podSets: [{count: 3, flavors: {cpu: $f}, usage: {cpu: 3}, topology: {$b1-r2-n1: 3}}]
      checks: {$check: Ready}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
