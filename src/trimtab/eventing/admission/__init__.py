"""Defaulting and validation of Brokers, Triggers and EventPolicies."""
