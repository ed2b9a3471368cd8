title: A borrower at the head of a StrictFIFO queue gets freed quota before its owner
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$owner
    spec:
      namespaceSelector: {}
      cohortName: $all
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 1}]}]}]
  - {create: LocalQueue/owner, spec: {clusterQueue: $owner}}
  - create: ClusterQueue/$guest
    spec:
      namespaceSelector: {}
      cohortName: $all
      queueingStrategy: StrictFIFO
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0}]}]}]
  - {create: LocalQueue/guest, spec: {clusterQueue: $guest}}
  expect: {ClusterQueue/$owner: {active: Ready}, ClusterQueue/$guest: {active: Ready}}
- do:
  - {create: Workload/first, spec: {queueName: owner, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}}
  expect:
    Workload/first: {state: admitted, queue: $owner, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$owner: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do:
  - create: Workload/second
    spec: {queueName: owner, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/second: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$owner: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
- do:
  - create: Workload/borrower
    spec: {queueName: guest, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect: {Workload/borrower: {state: pending, podSets: [{wants: 1}]}, ClusterQueue/$guest: {active: Ready, pending: 1}}
- do: [{finish: Workload/first}]
  expect:
    Workload/first: {state: finished, reason: Succeeded}
    Workload/borrower: {state: admitted, queue: $guest, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$owner: {active: Ready, pending: 1}
    ClusterQueue/$guest: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}, borrowed: {$f: {cpu: 1}}}
