title: The successor of a pod goes to the replacement of its node
config:
  integrations:
    frameworks:
    - batch/job
    - pod
    - deployment
    - statefulset
    - jobset.x-k8s.io/jobset
    - kubeflow.org/pytorchjob
    - kubeflow.org/mpijob
    - ray.io/rayjob
    - ray.io/raycluster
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
  - create: Pod/p0
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team, kueue.x-k8s.io/pod-group-pod-index: '0'}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {requests: {cpu: 1}}
  - create: Pod/p1
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team, kueue.x-k8s.io/pod-group-pod-index: '1'}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {requests: {cpu: 1}}
  expect:
    Workload/team:
      state: admitted
      queue: $q
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r1-n1: 1, $b1-r1-n2: 1}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Pod/p0:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n1}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/pod-group-pod-index: '0'
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
    Pod/p1:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n2}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/pod-group-pod-index: '1'
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
- do: [{status: Node/$b1-r1-n2, conditions: [{type: Ready, status: 'False', reason: Ready, message: '', lastTransitionTime: $now}]}]
  wait: 3
  expect:
    Workload/team:
      state: admitted
      queue: $q
      podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}, topology: {$b1-r1-n1: 1, $b1-r1-n3: 1}}]
- do:
  - create: Pod/again
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team, kueue.x-k8s.io/pod-group-pod-index: '1'}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec: {requests: {cpu: 1}}
  expect:
    Pod/p1:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n2}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/pod-group-pod-index: '1'
        kueue.x-k8s.io/queue-name: q
    Pod/again:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n3}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/pod-group-pod-index: '1'
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
