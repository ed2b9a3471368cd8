title: Each Job of a JobSet gets a rack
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
      allocatable: {cpu: 3, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r2, kubernetes.io/hostname: $b1-r2-n1}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r2-n2
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r2, kubernetes.io/hostname: $b1-r2-n2}}
    status:
      allocatable: {cpu: 1, pods: 110}
      conditions: [{type: Ready, status: 'True', reason: Ready, message: '', lastTransitionTime: $now}]
  - create: Node/$b1-r3-n1
    metadata: {labels: {example.com/pool: $pool, example.com/block: b1, example.com/rack: r3, kubernetes.io/hostname: $b1-r3-n1}}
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
  - create: JobSet/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      replicatedJobs:
      - name: w
        replicas: 2
        template:
          spec:
            parallelism: 2
            completions: 2
            template:
              metadata:
                annotations:
                  kueue.x-k8s.io/podset-required-topology: example.com/block
                  kueue.x-k8s.io/podset-slice-required-topology: example.com/rack
                  kueue.x-k8s.io/podset-slice-size: '2'
              spec: {requests: {cpu: 1}}
  expect:
    Workload/jobset-a:
      state: admitted
      queue: $q
      podSets: [{name: w, count: 4, flavors: {cpu: $f}, usage: {cpu: 4}, topology: {$b1-r1-n1: 2, $b1-r2-n1: 1, $b1-r2-n2: 1}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    JobSet/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/pool: $pool}
        gates: [kueue.x-k8s.io/topology]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: w}
