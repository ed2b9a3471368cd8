title: A RayJob is admitted, keeps its quota until its pods have stopped, and runs again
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
  - create: RayJob/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      shutdownAfterJobFinishes: true
      submissionMode: K8sJobMode
      submitterPodTemplate:
        metadata: {labels: {app: mine}}
        spec:
          containers: [{name: main, image: 'none:1', resources: {requests: {cpu: '1'}}}]
          tolerations: [{key: example.com/mine, operator: Exists}]
          restartPolicy: Never
      rayClusterSpec:
        headGroupSpec:
          rayStartParams: {}
          template:
            metadata: {labels: {app: mine}}
            spec:
              containers: [{name: main, image: 'none:1', resources: {requests: {cpu: '1'}}}]
              tolerations: [{key: example.com/mine, operator: Exists}]
              restartPolicy: Never
        workerGroupSpecs:
        - groupName: Small
          replicas: 2
          minReplicas: 1
          maxReplicas: 9
          rayStartParams: {}
          template:
            metadata: {labels: {app: mine}}
            spec:
              containers: [{name: main, image: 'none:1', resources: {requests: {cpu: '1'}}}]
              tolerations: [{key: example.com/mine, operator: Exists}]
              restartPolicy: Never
  expect:
    Workload/rayjob-a:
      state: admitted
      queue: $q
      podSets:
      - {name: head, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: submitter, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: small, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    RayJob/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: head}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: small}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: submitter}
- do: [{status: RayJob/a, jobDeploymentStatus: Running}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/rayjob-a:
      state: evicted
      reason: ClusterQueueStopped
      queue: $q
      podSets:
      - {name: head, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: submitter, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: small, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    RayJob/a:
      suspend: true
      queue: q
      pods: [{tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}]
- do: [{status: RayJob/a, jobDeploymentStatus: Suspended}]
  expect:
    Workload/rayjob-a:
      state: evicted
      reason: ClusterQueueStopped
      podSets: [{name: head, wants: 1}, {name: small, wants: 2}, {name: submitter, wants: 1}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/rayjob-a:
      state: admitted
      requeued: ClusterQueueRestarted
      queue: $q
      podSets:
      - {name: head, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: submitter, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: small, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    RayJob/a:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: head}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: small}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: submitter}
- do: [{status: RayJob/a, jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}]
  expect: {Workload/rayjob-a: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
