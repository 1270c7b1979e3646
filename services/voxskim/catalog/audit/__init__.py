"""The audit trail: appending, erasing text, verifying and listing."""
