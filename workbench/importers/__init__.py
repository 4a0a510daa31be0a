"""Other programs' logs, read as sessions."""
