"""Reads other programs' transcripts and logs as sessions. `reading.read_session` is the entry point."""
