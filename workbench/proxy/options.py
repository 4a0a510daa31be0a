"""The options of `workbench attach`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AttachOptions:
    command: tuple[str, ...] = ()  # empty where the user starts the program
    save: Path | None = None
    replay: Path | None = None
    keep_going: bool = False  # in a replay, answer a request that differs with the reply recorded in its place
    port: int = 0  # 0 is any free one. With any other, the proxy's URL stays the same from run to run
    breaks: tuple[str, ...] = ()  # breakpoints, as queries
    paused: bool = False  # hold the first request
    folder: Path = Path()  # the agent folder, where the session is saved unless `save` is given
