"""Claude Code's transcripts: rows become a tree of turns, and turns become steps."""
