title: A ClusterQueue goes on counting the Workloads of a LocalQueue that has been stopped
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0}]}]}]
  - {create: LocalQueue/q, spec: {clusterQueue: $q}}
  expect: {ClusterQueue/$q: {active: Ready}}
- do: [{create: Workload/waiter, spec: {queueName: q, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}]
  expect: {Workload/waiter: {state: pending, podSets: [{wants: 1}]}, ClusterQueue/$q: {active: Ready, pending: 1}}
- do: [{patch: LocalQueue/q, spec: {stopPolicy: Hold}}]
  expect: {}
