"""Which file and line a stretch of a request came from, and putting another version of that file in its place."""
