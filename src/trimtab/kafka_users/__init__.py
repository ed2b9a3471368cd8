"""Kafka users: a replacement for the User Operator of Strimzi."""
