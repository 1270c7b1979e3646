"""Kafka topics, producers, consumers and dead letters."""
