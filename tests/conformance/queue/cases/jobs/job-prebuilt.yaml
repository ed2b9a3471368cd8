title: A Job adopts the Workload that it names, and finishes one that does not match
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
  - create: Workload/fits
    spec:
      queueName: q
      podSets:
      - name: main
        count: 1
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: none
              resources: {requests: {cpu: 1}}
              imagePullPolicy: Always
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
  - create: Workload/differs
    spec:
      queueName: q
      podSets:
      - name: main
        count: 2
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: none
              resources: {requests: {cpu: 1}}
              imagePullPolicy: Always
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
  expect:
    Workload/fits: {state: admitted, queue: $q, podSets: [{count: 1, flavors: {cpu: $f}, usage: {cpu: 1}}]}
    Workload/differs: {state: admitted, queue: $q, podSets: [{count: 2, flavors: {cpu: $f}, usage: {cpu: 2}}]}
    ClusterQueue/$q: {active: Ready, reserving: 2, admitted: 2, usage: {$f: {cpu: 3}}}
- do:
  - create: Job/a
    metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/prebuilt-workload-name: fits}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
  - create: Job/b
    metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/prebuilt-workload-name: differs}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
  - create: Job/c
    metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/prebuilt-workload-name: absent}}
    spec: {template: {spec: {requests: {cpu: 1}}}}
  expect:
    Workload/differs: {state: finished, reason: OutOfSync}
    ClusterQueue/$q: {active: Ready, reserving: 1, admitted: 1, usage: {$f: {cpu: 1}}}
    Job/a:
      suspend: false
      parallelism: 1
      completions: 1
      queue: q
      pods:
      - nodeSelector: {example.com/zone: east}
        tolerations: [example.com/spot]
        labels: {kueue.x-k8s.io/cluster-queue-name: $q, kueue.x-k8s.io/local-queue-name: q, kueue.x-k8s.io/podset: main}
    Job/b: {suspend: true, parallelism: 1, completions: 1, queue: q}
    Job/c: {suspend: true, parallelism: 1, completions: 1, queue: q}
- do: [{finish: Job/a}]
  expect: {Workload/fits: {state: finished, reason: Succeeded}, ClusterQueue/$q: {active: Ready}}
