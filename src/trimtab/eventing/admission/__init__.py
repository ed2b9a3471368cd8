"""Defaulting and validation of Brokers and Triggers."""
