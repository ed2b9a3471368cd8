title: Quota kept for a StrictFIFO head is open to borrowers while a newcomer has its place
steps:
- do:
  - {create: ResourceFlavor/$f}
  - create: ClusterQueue/$strict
    spec:
      namespaceSelector: {}
      cohortName: $all
      queueingStrategy: StrictFIFO
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 4}]}]}]
  - {create: LocalQueue/strict, spec: {clusterQueue: $strict}}
  - create: ClusterQueue/$guest
    spec:
      namespaceSelector: {}
      cohortName: $all
      resourceGroups: [{coveredResources: [cpu], flavors: [{name: $f, resources: [{name: cpu, nominalQuota: 0}]}]}]
  - {create: LocalQueue/guest, spec: {clusterQueue: $guest}}
  expect: {ClusterQueue/$strict: {active: Ready}, ClusterQueue/$guest: {active: Ready}}
- do:
  - create: Workload/borrower
    spec: {queueName: guest, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 2}}}}]}
  expect:
    Workload/borrower: {state: admitted, queue: $guest, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$guest: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}, borrowed: {$f: {cpu: 2}}}
- do:
  - {create: Workload/head, spec: {queueName: strict, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 4}}}}]}}
  expect: {Workload/head: {state: pending, podSets: [{wants: 1}]}, ClusterQueue/$strict: {active: Ready, pending: 1}}
- do:
  - create: Workload/second
    spec: {queueName: guest, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/second: {state: pending, podSets: [{wants: 1}]}
    ClusterQueue/$guest: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 2}}, borrowed: {$f: {cpu: 2}}}
- do:
  - create: Workload/newcomer
    spec: {queueName: strict, priority: 1, podSets: [{name: main, count: 1, template: {spec: {requests: {cpu: 1}}}}]}
  expect:
    Workload/second: {state: admitted, queue: $guest, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    Workload/newcomer: {state: admitted, priority: 1, queue: $strict, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    ClusterQueue/$strict: {active: Ready, pending: 1, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    ClusterQueue/$guest: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 3}}, borrowed: {$f: {cpu: 3}}}
