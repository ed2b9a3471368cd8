# Ordinary Jobs. One label puts each in a queue. Together they ask for nine CPUs of the four.
---
# Three pods, admitted together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: experiments
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "4"]
          resources:
            requests:
              cpu: 1
---
# Waits for quota.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: experiments
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "2"]
          resources:
            requests:
              cpu: 3
---
# Comes last, and is admitted ahead of evaluate.
apiVersion: batch/v1
kind: Job
metadata:
  name: hotfix
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: experiments
    kueue.x-k8s.io/priority-class: urgent
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "2"]
          resources:
            requests:
              cpu: 3
