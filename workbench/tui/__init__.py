"""The Textual interface: it shows state and posts intents, and decides nothing."""

import os

# Textual reads this as it is imported. Its parser for that keyboard protocol garbles what an input method commits.
os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
