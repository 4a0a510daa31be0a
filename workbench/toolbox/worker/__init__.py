"""The code that runs inside a worker process, beside the user's tools. It stays light, to start quickly."""
