title: A Retry for an inactive Workload stands
steps:
- do:
  - {create: ResourceFlavor/$f}
  - {create: AdmissionCheck/$check, spec: {controllerName: example.com/check}}
  - status: AdmissionCheck/$check
    conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: $now}]
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      admissionChecksStrategy: {admissionChecks: [{name: $check}]}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do: [{create: Workload/a, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}]
  expect:
    Workload/a: {state: reserved, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}], checks: {$check: Pending}}
    ClusterQueue/$q: {active: Ready, reserving: 1, reserved: {$f: {cpu: 1}}}
- do: [{patch: Workload/a, spec: {active: false}}]
  expect:
    Workload/a:
      state: evicted
      reason: Deactivated
      active: false
      podSets: [{wants: 1}]
      checks: {$check: Pending}
      evictedFor: [Deactivated]
    ClusterQueue/$q: {active: Ready}
- do: [{check: Workload/a, name: $check, state: Retry}]
  expect:
    Workload/a:
      state: evicted
      reason: Deactivated
      active: false
      podSets: [{wants: 1}]
      checks: {$check: Retry}
      evictedFor: [Deactivated]
