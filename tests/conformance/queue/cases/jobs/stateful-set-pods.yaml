title: The pods of a StatefulSet start one by one on its Workload, and are deleted when it is evicted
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
  - create: StatefulSet/db
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      replicas: 2
      selector: {matchLabels: {app: db}}
      template: {metadata: {labels: {app: db}}, spec: {requests: {cpu: 1}, restartPolicy: Always}}
  expect:
    Workload/statefulset-db: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    StatefulSet/db: {suspend: false, queue: q}
- do:
  - create: Pod/db-0
    owner: StatefulSet/db
    metadata: {annotations: {kueue.x-k8s.io/pod-suspending-parent: statefulset}}
    spec: {requests: {cpu: 1}}
  expect:
    Pod/db-0:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: main
        kueue.x-k8s.io/queue-name: q
- do:
  - create: Pod/db-1
    owner: StatefulSet/db
    metadata: {annotations: {kueue.x-k8s.io/pod-suspending-parent: statefulset}}
    spec: {requests: {cpu: 1}}
  expect:
    Pod/db-1:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: main
        kueue.x-k8s.io/queue-name: q
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/statefulset-db: {state: evicted, reason: ClusterQueueStopped, podSets: [{wants: 2}], evictedFor: [ClusterQueueStopped]}
    ClusterQueue/$q: {active: Stopped, pending: 1}
    Pod/db-0: null
    Pod/db-1: null
