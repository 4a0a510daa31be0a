"""A terminal debugger for the tool loops of AI agents."""
