title: Each group of a LeaderWorkerSet has its own Workload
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
  - create: LeaderWorkerSet/llm
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      replicas: 1
      leaderWorkerTemplate: {size: 3, leaderTemplate: {spec: {requests: {cpu: 2}}}, workerTemplate: {spec: {requests: {cpu: 2}}}}
  expect:
    Workload/leaderworkerset-llm-0:
      state: admitted
      queue: $q
      podSets:
      - {name: leader, count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}
      - {name: worker, count: 2, flavors: {cpu: $f}, usage: {cpu: 4}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 6}}}
    LeaderWorkerSet/llm: {suspend: false, queue: q, pods: [{labels: {kueue.x-k8s.io/queue-name: q}}, {labels: {kueue.x-k8s.io/queue-name: q}}]}
- do: [{patch: LeaderWorkerSet/llm, spec: {replicas: 2}}]
  expect:
    Workload/leaderworkerset-llm-1: {state: pending, podSets: [{name: leader, wants: 1}, {name: worker, wants: 2}]}
    ClusterQueue/$q: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 6}}}
- do:
  - create: StatefulSet/llm
    metadata: {labels: {leaderworkerset.sigs.k8s.io/name: llm}}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}, annotations: {kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset}}
        spec: {requests: {cpu: 1}, restartPolicy: Always}
  - create: Pod/llm-0
    owner: StatefulSet/llm
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, leaderworkerset.sigs.k8s.io/name: llm, leaderworkerset.sigs.k8s.io/group-index: '0'}
      annotations: {kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset, kueue.x-k8s.io/pod-group-serving: 'true'}
    spec: {requests: {cpu: 1}}
  - create: Pod/llm-0-1
    owner: StatefulSet/llm
    metadata:
      labels: {kueue.x-k8s.io/queue-name: q, leaderworkerset.sigs.k8s.io/name: llm, leaderworkerset.sigs.k8s.io/group-index: '0'}
      annotations:
        kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset
        kueue.x-k8s.io/pod-group-serving: 'true'
        leaderworkerset.sigs.k8s.io/leader-name: llm-0
    spec: {requests: {cpu: 1}}
  expect:
    StatefulSet/llm: {suspend: false}
    Pod/llm-0:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: leader
        kueue.x-k8s.io/queue-name: q
    Pod/llm-0-1:
      nodeSelector: {example.com/zone: east}
      tolerations: [example.com/spot]
      labels:
        kueue.x-k8s.io/cluster-queue-name: $q
        kueue.x-k8s.io/local-queue-name: q
        kueue.x-k8s.io/managed: 'true'
        kueue.x-k8s.io/podset: worker
        kueue.x-k8s.io/queue-name: q
- do:
  - {patch: LeaderWorkerSet/llm, spec: {leaderWorkerTemplate: {size: 4}}, rejected: true}
  - {patch: LeaderWorkerSet/llm, spec: {replicas: 1}}
  expect: {ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 6}}}, Workload/leaderworkerset-llm-1: null}
