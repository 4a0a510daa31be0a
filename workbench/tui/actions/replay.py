"""Replay: showing more or fewer of a branch's recorded steps. Nothing runs."""

import asyncio

from workbench.errors import InputError
from workbench.tui.screen import MainScreen
from workbench.tui.view_state import Playback, ViewState

STEP_SECONDS = 1.0
_SLOWEST = 0.25
_FASTEST = 64


def replay(screen: MainScreen) -> None:
    """Play or pause. A new replay starts at the step that the user has selected, or else at the first."""
    state, steps = screen.state, screen.state.timeline.steps
    start = next((index for index, step in enumerate(steps) if step.numbered), None)
    if start is None:
        raise InputError("There is nothing to replay yet.")
    if state.replay and state.replay.shown < len(steps):
        state.replay.playing = not state.replay.playing
    else:
        if not state.replay and state.picked is not None and state.picked < len(steps):
            start = max(state.picked, start)
        speed = state.replay.speed if state.replay else 1
        state.follow()
        state.replay = Playback(start + 1, speed)
        if screen.typing:
            screen.go_to(screen.history)
    _restart_timer(screen)


def seek(screen: MainScreen, direction: int) -> None:
    """Pause, and go one step forward or back."""
    playback = _playback(screen)
    playback.playing = False
    _move(screen.state, playback, direction)
    _restart_timer(screen)


def faster(screen: MainScreen) -> None:
    playback = _playback(screen)
    playback.speed = min(playback.speed * 2, _FASTEST)
    _restart_timer(screen)


def slower(screen: MainScreen) -> None:
    playback = _playback(screen)
    playback.speed = max(playback.speed / 2, _SLOWEST)
    _restart_timer(screen)


def _playback(screen: MainScreen) -> Playback:
    if screen.state.replay is None:
        raise InputError("No replay is playing. p starts one.")
    return screen.state.replay


def _restart_timer(screen: MainScreen) -> None:
    state, playback = screen.state, _playback(screen)

    async def play() -> None:
        while playback.playing:
            await asyncio.sleep(STEP_SECONDS / playback.speed)
            if state.replay is not playback:
                return
            _move(state, playback, 1)

    state.changed()
    screen.start(play, replaces="replay")


def _move(state: ViewState, playback: Playback, direction: int) -> None:
    """End the replay at the next numbered step, or at the previous one."""
    steps = state.timeline.steps
    if direction > 0:
        candidates = range(playback.shown, len(steps))
        otherwise = len(steps)
    else:
        candidates = range(playback.shown - 2, -1, -1)
        otherwise = playback.shown
    playback.shown = next((index + 1 for index in candidates if steps[index].numbered), otherwise)
    if playback.shown >= len(steps):
        playback.playing = False
    state.picked = None
    state.changed()
