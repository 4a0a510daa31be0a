"""The agent loop. Start with `decide.py`, which says what happens next, and `runner.py`, which does it."""
