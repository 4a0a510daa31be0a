"""Replay: showing more or fewer of a branch's recorded steps. Nothing runs."""

import asyncio

from workbench.errors import InputError
from workbench.tui.desk import Desk, Replay
from workbench.tui.screen import Main

STEP_SECONDS = 1.0
_SLOWEST, _FASTEST = 0.25, 64


def replay(main: Main) -> None:
    """Play from the selected step, or from the start where the selection only follows."""
    desk, steps = main.desk, main.desk.timeline.steps
    first = next((n for n, step in enumerate(steps) if step.numbered), None)
    if first is None:
        raise InputError("There is nothing to replay yet.")
    if desk.replay and desk.replay.shown < len(steps):
        desk.replay.playing = not desk.replay.playing
    else:
        start = first if desk.picked is None or desk.replay or desk.picked >= len(steps) else max(desk.picked, first)
        speed = desk.replay.speed if desk.replay else 1
        desk.follow()
        desk.replay = Replay(start + 1, speed)
        if main.typing:
            main.go_to(main.history)
    _keep_playing(main)


def _keep_playing(main: Main) -> None:
    desk, playing = main.desk, main.desk.replay

    async def play() -> None:
        while playing and playing.playing:
            await asyncio.sleep(STEP_SECONDS / playing.speed)
            if desk.replay is not playing:
                return
            _move(desk, playing, 1)

    desk.changed()
    main.start(play, only_one="replay")


def _move(desk: Desk, replay: Replay, direction: int) -> None:
    steps = desk.timeline.steps
    ahead = range(replay.shown, len(steps)) if direction > 0 else range(replay.shown - 2, -1, -1)
    end = len(steps) if direction > 0 else replay.shown
    replay.shown = next((n + 1 for n in ahead if steps[n].numbered), end)
    replay.playing = replay.playing and replay.shown < len(steps)
    desk.picked = None
    desk.changed()


def _current(main: Main) -> Replay:
    if main.desk.replay is None:
        raise InputError("No replay is playing. p starts one.")
    return main.desk.replay


def seek(main: Main, direction: int) -> None:
    _current(main).playing = False
    _move(main.desk, _current(main), direction)
    _keep_playing(main)


def faster(main: Main, factor: float = 2) -> None:
    _current(main).speed = min(max(_current(main).speed * factor, _SLOWEST), _FASTEST)
    _keep_playing(main)


def slower(main: Main) -> None:
    faster(main, 0.5)
