"""Knative's kinds, as far as a broker reads and writes them."""
