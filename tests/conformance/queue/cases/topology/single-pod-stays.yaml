title: A single pod is pinned, and not moved when its node is lost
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
  - create: Pod/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {kueue.x-k8s.io/podset-required-topology: kubernetes.io/hostname}}
    spec: {requests: {cpu: 1}}
  expect:
    Workload/pod-a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n1: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Pod/a:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n1}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: main
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
- do: [{create: Pod/b, metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {}}, spec: {requests: {cpu: 1}}}]
  expect:
    Workload/pod-b: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}, topology: {$b1-r1-n2: 1}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 2}}}
    Pod/b:
      nodeSelector: {example.com/pool: $pool, kubernetes.io/hostname: $b1-r1-n2}
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: main
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
- do: [{delete: Node/$b1-r1-n1}]
  wait: 3
  expect: {}
