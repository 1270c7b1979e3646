"""The scoring service: from voices and speakers to LLRs."""
