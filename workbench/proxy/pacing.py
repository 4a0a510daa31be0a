"""Makes a replayed background sub-agent finish at the same point of its caller's run as it did in the recording.

Recorded replies come at once, so it would otherwise finish sooner or later, and its caller would take other turns.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

from workbench.session.steps import Notice, Reply
from workbench.session.tree import Session
from workbench.session.wrappers import finished_calls

_PATIENCE_SECONDS = 30  # the other side may never come, if the program has changed
_NEWS_SECONDS = 0.25  # for the program to take in a sub-agent's answer and queue the news for its caller


class ReplayPacer:
    """Pairs each such sub-agent's answer with the last reply that its caller got before the news of it.

    Both are given once both have been asked for, the sub-agent's first.
    """

    def __init__(self, recording: Session) -> None:
        self._caller_by_answer: dict[int, int] = {}  # all by step id
        self._answers_by_caller: defaultdict[int, list[int]] = defaultdict(list)
        self._asked_for: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        last_replies: dict[str, Reply] = {}  # of each sub-agent so far, by the id of its call
        for step in recording.steps.values():
            if isinstance(step, Reply) and step.scope:
                caller_scope, _, index = step.scope.rpartition("/")
                launch = _reply_before(recording, step.id, caller_scope)
                for call in launch.calls if launch else ():
                    if str(call.index) == index:
                        last_replies[call.id] = step
            elif isinstance(step, Notice) and "<task-notification>" in step.text:
                caller = _reply_before(recording, step.id, step.scope)
                for call_id in finished_calls(step.text):
                    answer = last_replies.pop(call_id, None)
                    if answer and caller and call_id not in [call.id for call in caller.calls]:
                        self._caller_by_answer[answer.id] = caller.id
                        self._answers_by_caller[caller.id].append(answer.id)

    async def wait_for_turn(self, step_id: int) -> None:
        """Return when this step's response is due."""
        self._asked_for[step_id].set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                if step_id in self._caller_by_answer:
                    await self._asked_for[self._caller_by_answer[step_id]].wait()
                for answer_id in self._answers_by_caller.get(step_id, ()):
                    await self._asked_for[answer_id].wait()
                    await asyncio.sleep(_NEWS_SECONDS)

    def give_up(self) -> None:
        """Make nothing wait any more, since the program has left the recording."""
        for step_id in [*self._caller_by_answer, *self._answers_by_caller]:
            self._asked_for[step_id].set()


def _reply_before(session: Session, step_id: int, scope: str) -> Reply | None:
    step = session.steps.get(session.steps[step_id].parent)
    while step:
        if isinstance(step, Reply) and step.scope == scope:
            return step
        step = session.steps.get(step.parent)
    return None
