"""The user's own state, which is kept outside any agent folder."""

import os
from pathlib import Path


def state_folder() -> Path:
    """Return the folder for what the workbench remembers about the user, under $XDG_STATE_HOME or its default."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "workbench"
