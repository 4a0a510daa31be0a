"""The user's own state, which is kept outside any agent folder."""

import os
from pathlib import Path


def state_folder() -> Path:
    """Where the workbench remembers what belongs to the user, and not to an agent."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "workbench"
