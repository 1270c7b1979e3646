"""The worker services, their registry, and the code that they share."""
