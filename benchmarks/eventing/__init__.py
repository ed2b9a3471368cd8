"""The eventing operator against Knative."""
