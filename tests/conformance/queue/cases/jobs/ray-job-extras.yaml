title: The submitter, the autoscaler and the Redis clean-up of a RayJob are charged for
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
  - create: RayJob/default
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      shutdownAfterJobFinishes: true
      submissionMode: K8sJobMode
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
  - create: RayJob/sidecar
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {ray.io/ft-enabled: 'true', kueue.x-k8s.io/elastic-job: 'true'}}
    spec:
      shutdownAfterJobFinishes: true
      submissionMode: SidecarMode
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
        enableInTreeAutoscaling: true
  - create: RayJob/shared
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec: {clusterSelector: {ray.io/cluster: other}, suspend: true}
  expect:
    Workload/rayjob-default:
      state: admitted
      queue: $q
      podSets:
      - {name: submitter, count: 1, flavors: {cpu: $f, memory: $f}, usage: {cpu: 0.5, memory: 200Mi}}
      - {name: head, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}
      - {name: small, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
    Workload/rayjob-sidecar:
      state: admitted
      queue: $q
      podSets:
      - {name: head, count: 1, flavors: {cpu: $f, memory: $f}, usage: {cpu: 2, memory: 968Mi}}
      - {name: small, count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 7.5, memory: 1168Mi}}}
    RayJob/default:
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
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: submitter}
    RayJob/sidecar:
      suspend: false
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: head}
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/mine, example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: small}
    RayJob/shared: {suspend: true, queue: q}
- do:
  - create: RayJob/lingers
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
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
    rejected: true
  - create: RayJob/grows
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      shutdownAfterJobFinishes: true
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
        enableInTreeAutoscaling: true
    rejected: true
  expect: {}
