title: A flavor whose finalizer was taken off can be deleted while a queue offers it
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$q
    spec:
      namespaceSelector: {}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  expect: {ClusterQueue/$q: {active: Ready}}
- do: [{patch: ResourceFlavor/$f, metadata: {finalizers: null}}]
  expect: {}
- do: [{delete: ResourceFlavor/$f}]
  expect: {ClusterQueue/$q: {active: FlavorNotFound}}
