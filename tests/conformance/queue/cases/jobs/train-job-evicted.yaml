title: A TrainJob is admitted, keeps its quota until its pods have stopped, and runs again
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
  - create: TrainingRuntime/torch
    spec:
      mlPolicy: {numNodes: 1, torch: {}}
      template:
        spec:
          replicatedJobs:
          - name: node
            template:
              metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
              spec:
                template:
                  metadata: {labels: {app: mine}}
                  spec:
                    containers: [{name: node, image: 'none:1', resources: {requests: {cpu: '1'}}}]
                    tolerations: [{key: example.com/mine, operator: Exists}]
                    restartPolicy: Never
            replicas: 1
  expect: {ClusterQueue/$q: {active: Ready}}
- do:
  - create: TrainJob/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      runtimeRef: {name: torch, kind: TrainingRuntime, apiGroup: trainer.kubeflow.org}
      trainer: {numNodes: 3, resourcesPerNode: {requests: {cpu: 500m}}}
  expect:
    Workload/trainjob-a: {state: admitted, queue: $q, podSets: [{name: node, count: 3, flavors: {cpu: $f}, usage: {cpu: 1.5}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1.5}}}
    TrainJob/a: {suspend: false, queue: q}
- do: [{status: TrainJob/a, jobsStatus: [{name: node, active: 1, ready: 0, succeeded: 0, failed: 0, suspended: 0}]}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/trainjob-a:
      state: evicted
      reason: ClusterQueueStopped
      queue: $q
      podSets: [{name: node, count: 3, flavors: {cpu: $f}, usage: {cpu: 1.5}}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 1.5}}}
    TrainJob/a: {suspend: true, queue: q}
- do: [{status: TrainJob/a, jobsStatus: [{name: node, active: 0, ready: 0, succeeded: 0, failed: 0, suspended: 0}]}]
  expect:
    Workload/trainjob-a: {state: evicted, reason: ClusterQueueStopped, podSets: [{name: node, wants: 3}], evictedFor: [ClusterQueueStopped]}
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/trainjob-a:
      state: admitted
      requeued: ClusterQueueRestarted
      queue: $q
      podSets: [{name: node, count: 3, flavors: {cpu: $f}, usage: {cpu: 1.5}}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1.5}}}
    TrainJob/a: {suspend: false, queue: q}
- do:
  - status: TrainJob/a
    conditions: [{type: Complete, status: 'True', reason: Complete, message: '', lastTransitionTime: '2025-01-01T00:00:00Z'}]
  expect: {Workload/trainjob-a: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
