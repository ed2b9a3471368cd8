"""The queue operator against Kueue."""
