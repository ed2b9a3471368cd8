"""Knative's config maps and environment variables."""
