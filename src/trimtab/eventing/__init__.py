"""Brokers and Triggers: a replacement for the broker and sugar controllers of Knative."""
