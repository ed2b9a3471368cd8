"""Job queueing and quota: a replacement for Kueue."""
