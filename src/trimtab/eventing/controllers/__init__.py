"""The controllers of Brokers and Triggers, and sugar."""
