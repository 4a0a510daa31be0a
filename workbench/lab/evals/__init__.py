"""Pinned tests: a run kept as a short file, and checked against today's agent."""
