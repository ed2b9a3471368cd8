title: A Workload with a minCount preempts a borrower without end. There are no answers, since Kueue never comes to rest
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$owner
    spec:
      namespaceSelector: {}
      cohortName: $all
      preemption: {reclaimWithinCohort: Any}
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/owner, spec: {clusterQueue: $owner}}
  - create: ClusterQueue/$guest
    spec:
      namespaceSelector: {}
      cohortName: $all
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/guest, spec: {clusterQueue: $guest}}
- do:
  - create: Workload/borrower
    spec: {queueName: guest, priority: 1, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
- do:
  - create: Workload/elastic
    spec: {queueName: owner, podSets: [{name: main, count: 2, template: {spec: {requests: {cpu: 1}}}, minCount: 1}]}
