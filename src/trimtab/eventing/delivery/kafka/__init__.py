"""The event log on Kafka, for any number of replicas. docs/event-log.md has the design."""
