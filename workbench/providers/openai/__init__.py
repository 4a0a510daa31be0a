"""OpenAI's API, and servers that are compatible with it."""
