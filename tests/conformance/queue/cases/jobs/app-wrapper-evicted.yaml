title: An AppWrapper is admitted, keeps its quota until its pods have stopped, and runs again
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
  - create: AppWrapper/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
    spec:
      components:
      - template:
          apiVersion: batch/v1
          kind: Job
          metadata: {name: one}
          spec:
            template:
              metadata: {labels: {app: mine}}
              spec:
                containers: [{name: main, image: 'none:1', resources: {requests: {cpu: '1'}}}]
                tolerations: [{key: example.com/mine, operator: Exists}]
                restartPolicy: Never
      - template:
          apiVersion: batch/v1
          kind: Job
          metadata: {name: two}
          spec:
            parallelism: 3
            template:
              metadata: {labels: {app: mine}}
              spec:
                containers: [{name: main, image: 'none:1', resources: {requests: {cpu: '1'}}}]
                tolerations: [{key: example.com/mine, operator: Exists}]
                restartPolicy: Never
  expect:
    Workload/appwrapper-a:
      state: admitted
      queue: $q
      podSets: [{name: a-0, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}, {name: a-1, count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    AppWrapper/a: {suspend: false, queue: q, pods: [{tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}]}
- do:
  - status: AppWrapper/a
    conditions: [{type: QuotaReserved, status: 'True', reason: QuotaReserved, message: '', lastTransitionTime: '2025-01-01T00:00:00Z'}]
  expect: {}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: HoldAndDrain}}]
  expect:
    Workload/appwrapper-a:
      state: evicted
      reason: ClusterQueueStopped
      queue: $q
      podSets: [{name: a-0, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}, {name: a-1, count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    AppWrapper/a: {suspend: true, queue: q, pods: [{tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}]}
- do:
  - status: AppWrapper/a
    conditions: [{type: QuotaReserved, status: 'False', reason: QuotaReserved, message: '', lastTransitionTime: '2025-01-01T00:00:00Z'}]
  expect:
    Workload/appwrapper-a:
      state: evicted
      reason: ClusterQueueStopped
      podSets: [{name: a-0, wants: 1}, {name: a-1, wants: 3}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Stopped, pending: 1}
- do: [{patch: ClusterQueue/$q, spec: {stopPolicy: None}}]
  expect:
    Workload/appwrapper-a:
      state: admitted
      requeued: ClusterQueueRestarted
      queue: $q
      podSets: [{name: a-0, count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}, {name: a-1, count: 3, flavors: {cpu: $f}, usage: {cpu: 3}}]
      evictedFor: [ClusterQueueStopped]
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 4}}}
    AppWrapper/a: {suspend: false, queue: q, pods: [{tolerations: [example.com/mine]}, {tolerations: [example.com/mine]}]}
- do: [{status: AppWrapper/a, phase: Succeeded}]
  expect: {Workload/appwrapper-a: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
