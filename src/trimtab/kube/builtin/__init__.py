"""The kinds that Kubernetes ships, one module per API group. Each declares only the fields that are read."""
