"""What the user asked of `workbench attach`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AttachOptions:
    command: tuple[str, ...] = ()  # empty where the user starts the program
    save: Path | None = None
    replay: Path | None = None
    keep_going: bool = False  # in a replay, answer a request that differs with the reply recorded in its place
    port: int = 0  # 0 is any free one
    breaks: tuple[str, ...] = ()
    paused: bool = False  # hold the first request
    folder: Path = Path()  # keeps the session unless `save` is given
