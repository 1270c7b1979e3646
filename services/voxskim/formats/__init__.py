"""Text formats and naming rules shared by cases and the file tools. Nothing here imports gRPC."""
