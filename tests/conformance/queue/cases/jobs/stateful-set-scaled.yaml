title: A StatefulSet gives its quota back at zero replicas, and cannot be resized otherwise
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
- do: [{patch: StatefulSet/db, spec: {replicas: 3}, rejected: true}, {patch: StatefulSet/db, spec: {replicas: 0}}]
  expect: {Workload/statefulset-db: {state: pending, reason: OnHold, podSets: [{wants: 2}]}, ClusterQueue/$q: {active: Ready}}
- do: [{patch: StatefulSet/db, spec: {replicas: 2}}]
  expect:
    Workload/statefulset-db: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
- do: [{delete: StatefulSet/db}]
  expect: {ClusterQueue/$q: {active: Ready}, Workload/statefulset-db: null, StatefulSet/db: null}
