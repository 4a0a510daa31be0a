"""The Textual interface: it shows state and posts intents, and decides nothing."""
