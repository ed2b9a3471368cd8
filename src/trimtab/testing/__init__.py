"""The pytest plug-in: test an operator against a real API server."""
