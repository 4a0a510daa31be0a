"""Who answers a request: Claude, an OpenAI-compatible server, or the offline stand-in."""
