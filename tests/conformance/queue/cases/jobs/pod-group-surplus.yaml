title: Pods beyond the size of their group are deleted
config:
  integrations:
    frameworks:
    - batch/job
    - pod
    - deployment
    - statefulset
    - leaderworkerset.x-k8s.io/leaderworkerset
    - jobset.x-k8s.io/jobset
    - workload.codeflare.dev/appwrapper
    - sparkoperator.k8s.io/sparkapplication
    - ray.io/rayjob
    - ray.io/raycluster
    - ray.io/rayservice
    - trainer.kubeflow.org/trainjob
    - kubeflow.org/mpijob
    - kubeflow.org/pytorchjob
    - kubeflow.org/tfjob
    - kubeflow.org/xgboostjob
    - kubeflow.org/paddlejob
    - kubeflow.org/jaxjob
  featureGates: {SparkApplicationIntegration: true}
steps:
- do:
  - create: ResourceFlavor/$f
    spec: {nodeLabels: {example.com/zone: east}, tolerations: [{key: example.com/spot, operator: Exists}]}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups:
      - coveredResources: [cpu, memory]
        flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 8}, {name: memory, nominalQuota: 8Gi}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: Pod/a
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2'}
    spec: {requests: {cpu: 1}}
  - create: Pod/b
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2'}
    spec: {requests: {cpu: 1}}
  expect:
    Workload/team: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Pod/a:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
    Pod/b:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/pod-group-name: team
        kueue.x-k8s.io/queue-name: q
      finalizers: [kueue.x-k8s.io/managed]
- do:
  - create: Pod/c
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: team}
      annotations: {kueue.x-k8s.io/pod-group-total-count: '2'}
    spec: {requests: {cpu: 1}}
  expect: {}
