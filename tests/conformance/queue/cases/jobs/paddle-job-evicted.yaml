title: A PaddleJob is admitted, keeps its quota until its pods have stopped, and runs again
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
  - create: PaddleJob/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      paddleReplicaSpecs:
        Master:
          replicas: 1
          template:
            metadata: {labels: {app: mine}}
            spec:
              containers: [{name: paddle, image: 'none:1', resources: {requests: {cpu: '1'}}}]
              tolerations: [{key: example.com/mine, operator: Exists}]
              restartPolicy: Never
        Worker:
          replicas: 2
          template:
            metadata: {labels: {app: mine}}
            spec:
              containers: [{name: paddle, image: 'none:1', resources: {requests: {cpu: '1'}}}]
              tolerations: [{key: example.com/mine, operator: Exists}]
              restartPolicy: Never
  expect:
    Workload/paddlejob-a:
      state: admitted
      queue: $q
      podSets:
      - {name: master, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: worker, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    PaddleJob/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: master}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: worker}
- do: [{status: PaddleJob/a, conditions: [], replicaStatuses: {Worker: {active: 2}}}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/paddlejob-a:
      state: evicted
      reason: ClusterQueueStopped
      queue: $q
      podSets:
      - {name: master, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: worker, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    PaddleJob/a: {suspend: true, queue: q, pods: [{tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}]}
- do: [{status: PaddleJob/a, replicaStatuses: {Worker: {active: 0}}}]
  expect:
    Workload/paddlejob-a:
      state: evicted
      reason: ClusterQueueStopped
      podSets: [{name: master, wants: 1}, {name: worker, wants: 2}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/paddlejob-a:
      state: admitted
      requeued: ClusterQueueRestarted
      queue: $q
      podSets:
      - {name: master, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: worker, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 3}}}
    PaddleJob/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: master}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: worker}
- do:
  - status: PaddleJob/a
    conditions: [{type: Succeeded, status: 'True', reason: Succeeded, message: '', lastTransitionTime: '2025-01-01T00:00:00Z'}]
  expect: {Workload/paddlejob-a: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
