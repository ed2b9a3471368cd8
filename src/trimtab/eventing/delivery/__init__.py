"""The data plane: ingress, the event log and dispatch."""
