"""Replay: showing more or fewer of a branch's recorded steps. Nothing runs."""

import asyncio

from workbench.errors import InputError
from workbench.tui.screen import Main
from workbench.tui.view_state import Playback, ViewState

STEP_SECONDS = 1.0
_SLOWEST, _FASTEST = 0.25, 64


def replay(main: Main) -> None:
    """Play from the selected step, or from the start where the selection only follows."""
    state, steps = main.state, main.state.timeline.steps
    first = next((n for n, step in enumerate(steps) if step.numbered), None)
    if first is None:
        raise InputError("There is nothing to replay yet.")
    if state.replay and state.replay.shown < len(steps):
        state.replay.playing = not state.replay.playing
    else:
        start = (
            first if state.picked is None or state.replay or state.picked >= len(steps) else max(state.picked, first)
        )
        speed = state.replay.speed if state.replay else 1
        state.follow()
        state.replay = Playback(start + 1, speed)
        if main.typing:
            main.go_to(main.history)
    _keep_playing(main)


def _keep_playing(main: Main) -> None:
    state, playing = main.state, main.state.replay

    async def play() -> None:
        while playing and playing.playing:
            await asyncio.sleep(STEP_SECONDS / playing.speed)
            if state.replay is not playing:
                return
            _move(state, playing, 1)

    state.changed()
    main.start(play, only_one="replay")


def _move(state: ViewState, replay: Playback, direction: int) -> None:
    steps = state.timeline.steps
    ahead = range(replay.shown, len(steps)) if direction > 0 else range(replay.shown - 2, -1, -1)
    end = len(steps) if direction > 0 else replay.shown
    replay.shown = next((n + 1 for n in ahead if steps[n].numbered), end)
    replay.playing = replay.playing and replay.shown < len(steps)
    state.picked = None
    state.changed()


def _current(main: Main) -> Playback:
    if main.state.replay is None:
        raise InputError("No replay is playing. p starts one.")
    return main.state.replay


def seek(main: Main, direction: int) -> None:
    _current(main).playing = False
    _move(main.state, _current(main), direction)
    _keep_playing(main)


def faster(main: Main, factor: float = 2) -> None:
    _current(main).speed = min(max(_current(main).speed * factor, _SLOWEST), _FASTEST)
    _keep_playing(main)


def slower(main: Main) -> None:
    faster(main, 0.5)
