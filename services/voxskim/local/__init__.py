"""The file tools and the embedded wiring."""
