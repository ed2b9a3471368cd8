title: A Job of a queued JobSet has no Workload, and may not run before its parent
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
  - create: JobSet/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {replicatedJobs: [{name: w, replicas: 1, template: {spec: {template: {spec: {requests: {cpu: 1}}}}}}]}
  - create: JobSet/big
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {replicatedJobs: [{name: w, replicas: 1, template: {spec: {template: {spec: {requests: {cpu: 9}}}}}}]}
  expect:
    Workload/jobset-a: {state: admitted, queue: $q, podSets: [{name: w, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    Workload/jobset-big: {state: pending, podSets: [{name: w, wants: 1}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    JobSet/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: w}
    JobSet/big: {suspend: true, queue: q}
- do:
  - create: Job/a-w
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
    owner: JobSet/a
  - create: Job/big-w
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {template: {spec: {requests: {cpu: 9}}}}
    owner: JobSet/big
  expect:
    Job/a-w: {suspend: false, parallelism: 1, completions: 1, queue: q}
    Job/big-w: {suspend: true, parallelism: 1, completions: 1, queue: q}
