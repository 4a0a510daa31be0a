"""Questions to the user. Each is awaited, and gives None when it is closed without an answer."""
