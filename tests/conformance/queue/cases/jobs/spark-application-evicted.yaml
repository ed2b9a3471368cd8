title: A SparkApplication is admitted, keeps its quota until its pods have stopped, and runs again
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
  - create: SparkApplication/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      type: Scala
      mode: cluster
      sparkVersion: 4.0.0
      mainApplicationFile: local:///app.jar
      driver: {coreRequest: '1', memory: 512m, labels: {app: mine}}
      executor: {coreRequest: '1', memory: 512m, labels: {app: mine}, instances: 2}
  expect:
    Workload/sparkapplication-a:
      state: admitted
      queue: $q
      podSets:
      - {name: driver, count: 1, flavors: {cpu: $f, memory: $f}, usage: {cpu: 1, memory: 512Mi}}
      - {name: executor, count: 2, flavors: {cpu: $f, memory: $f}, usage: {cpu: 2, memory: 1Gi}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3, memory: 1536Mi}}}
    SparkApplication/a: {suspend: false, queue: q}
- do: [{status: SparkApplication/a, applicationState: {state: RUNNING}, driverInfo: {}}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/sparkapplication-a:
      state: evicted
      reason: ClusterQueueStopped
      queue: $q
      podSets:
      - {name: driver, count: 1, flavors: {cpu: $f, memory: $f}, usage: {cpu: 1, memory: 512Mi}}
      - {name: executor, count: 2, flavors: {cpu: $f, memory: $f}, usage: {cpu: 2, memory: 1Gi}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 3, memory: 1536Mi}}}
    SparkApplication/a: {suspend: true, queue: q}
- do: [{status: SparkApplication/a, applicationState: {state: SUSPENDED}}]
  expect:
    Workload/sparkapplication-a:
      state: evicted
      reason: ClusterQueueStopped
      podSets: [{name: driver, wants: 1}, {name: executor, wants: 2}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/sparkapplication-a:
      state: admitted
      requeued: ClusterQueueRestarted
      queue: $q
      podSets:
      - {name: driver, count: 1, flavors: {cpu: $f, memory: $f}, usage: {cpu: 1, memory: 512Mi}}
      - {name: executor, count: 2, flavors: {cpu: $f, memory: $f}, usage: {cpu: 2, memory: 1Gi}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3, memory: 1536Mi}}}
    SparkApplication/a: {suspend: false, queue: q}
- do: [{status: SparkApplication/a, applicationState: {state: COMPLETED}}]
  expect: {Workload/sparkapplication-a: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
