"""From a bad run to a proven edit and a test. Start with `attempts.py`."""
