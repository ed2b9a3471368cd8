"""How to reach Kafka and log in, for every operator that does."""
