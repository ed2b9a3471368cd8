# For `trimtab up --kafka`. Each user gets a Secret of its own name.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: checkout
  namespace: kafka
  labels:
    strimzi.io/cluster: local
spec:
  authentication:
    type: scram-sha-512
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: orders}
        operations: [Create, Write]
  quotas:
    producerByteRate: 1048576
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: warehouse
  namespace: kafka
  labels:
    strimzi.io/cluster: local
spec:
  authentication:
    type: tls
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: orders}
        operations: [Read]
      - resource: {type: group, name: warehouse-, patternType: prefix}
        operations: [Read]
