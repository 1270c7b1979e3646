"""The local stack: real Kafka, MinIO, PostgreSQL and Ray, and the five services."""
