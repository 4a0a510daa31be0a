"""The screen, built on Textual. It shows what the `Debugger` holds, and passes on what the user asks for."""

import os

# Textual reads this as it is imported. Its parser for that keyboard protocol garbles what an input method commits.
os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
# A key that comes just after a frame waits for the next one. Frames are drawn only when something has changed.
os.environ.setdefault("TEXTUAL_FPS", "240")
