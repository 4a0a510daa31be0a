"""Helpers that know nothing of agents: text, JSON, redaction and processes."""
