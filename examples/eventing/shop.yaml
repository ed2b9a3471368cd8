# A Broker and two Triggers. The tour replaces the two addresses with subscribers of its own.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: default
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: shipping
spec:
  broker: default
  filter:
    attributes:
      type: shop.order.paid
  subscriber:
    uri: http://127.0.0.1:8001/shipping
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: fraud-check
spec:
  broker: default
  filters:
    - prefix:
        type: shop.order.
    - cesql: INT(total) > 1000
  subscriber:
    uri: http://127.0.0.1:8001/fraud-check
