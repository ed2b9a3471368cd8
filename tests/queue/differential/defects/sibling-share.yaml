title: A queue's share stays as it was when the quota of its sibling changes
config: {fairSharing: {preemptionStrategies: [LessThanInitialShare]}}
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$owner
    spec:
      namespaceSelector: {}
      cohortName: $all
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 2}]}]}]
  - {create: LocalQueue/owner, spec: {clusterQueue: $owner}}
  - create: ClusterQueue/$guest
    spec:
      namespaceSelector: {}
      cohortName: $all
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0}]}]}]
  - {create: LocalQueue/guest, spec: {clusterQueue: $guest}}
  expect: {ClusterQueue/$owner: {active: Ready}, ClusterQueue/$guest: {active: Ready}}
- do:
  - create: Workload/borrower
    spec: {queueName: guest, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/borrower: {state: admitted, queue: $guest, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$guest: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}, share: 500}
- do:
  - patch: ClusterQueue/$owner
    spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 4}]}]}]}
  expect: {}
