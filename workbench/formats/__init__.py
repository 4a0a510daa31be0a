"""Transcripts in, reports out."""
