"""Imports Claude Code's transcripts: `rows` parses a file into a tree of `turns`, and `steps` writes those."""
