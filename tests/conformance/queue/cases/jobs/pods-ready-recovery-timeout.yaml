title: A Job whose pods do not recover is evicted and backs off
config: {waitForPodsReady: {timeout: 5m, recoveryTimeout: 2s, requeuingStrategy: {backoffBaseSeconds: 3600}}}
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
- do: [{create: Job/a, metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {template: {spec: {requests: {cpu: 2}}}}}]
  expect:
    Workload/job-a: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}}
    Job/a:
      suspend: false
      parallelism: 1
      completions: 1
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
- do: [{status: Job/a, startTime: $now, active: 1, ready: 1}]
  expect:
    Workload/job-a: {state: admitted, podsReady: Started, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
- do: [{status: Job/a, active: 0, ready: 0}]
  wait: 3
  expect:
    Workload/job-a:
      state: evicted
      reason: PodsReadyTimeout
      podSets: [{wants: 1}]
      evictedFor: [PodsReadyTimeout/WaitForRecovery]
      backoffs: 1
    ClusterQueue/$q: {active: Ready, pending: 1}
    Job/a: {suspend: true, parallelism: 1, completions: 1, queue: q}
