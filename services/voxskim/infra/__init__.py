"""Infrastructure shared by the services: settings, storage, Kafka, gRPC and observability."""
