"""The requests that another program really sent, found by the steps that each of them carried."""

import json
from functools import partial
from itertools import islice

from msgspec import structs

from workbench.session.blocks import map_text
from workbench.session.steps import Notice, Reply, Result, Step, User
from workbench.session.tree import Session
from workbench.session.wire import request_body
from workbench.session.wrappers import TASK_NOTIFICATION
from workbench.util.json_fields import Json, as_dict


class RecordedRequests:
    """An index of a session. Call `index_new_steps` before using it."""

    def __init__(self, session: Session) -> None:
        self.answered_by: dict[int, Reply] = {}  # by the id of a message, notice or result: the recorded reply to it
        self.inputs: dict[int, list[Step]] = {}  # by the id of such a reply: all the steps that it answered
        self._session = session
        self._indexed = 0  # how many of the session's steps
        self._bodies: dict[int, Json] = {}

    def index_new_steps(self) -> None:
        steps = self._session.steps
        for step in islice(steps.values(), self._indexed, None):
            if isinstance(step, Reply) and step.wire and step.wire.get("request"):
                self.inputs[step.id] = self._steps_answered_by(step)
                for answered in self.inputs[step.id]:
                    self.answered_by.setdefault(answered.id, step)
        self._indexed = len(steps)

    def _steps_answered_by(self, reply: Reply) -> list[Step]:
        found: list[Step] = []
        step = self._session.steps.get(reply.parent)
        while step and not (isinstance(step, Reply) and f"{reply.scope}/".startswith(f"{step.scope}/")):
            if step.scope == reply.scope and isinstance(step, User | Notice | Result):
                found.append(step)
            step = self._session.steps.get(step.parent)
        return found[::-1]

    def body(self, reply: Reply) -> Json:
        if reply.id not in self._bodies:
            self._bodies[reply.id] = as_dict(json.loads(request_body(self._session.steps, reply.id)))
        return self._bodies[reply.id]

    def original(self, step: Step) -> Step:
        """Return the recorded step that a step is a copy or an edit of, or else the step itself."""
        while step.id not in self.answered_by and 0 < step.source < step.id and step.source in self._session.steps:
            step = self._session.steps[step.source]
        return step

    def longest_recorded_start(self, all_rounds: list[list[Step]]) -> tuple[int, Reply | None]:
        """Return how many rounds a recorded request holds just as they are, and the reply to that request."""
        found: tuple[int, Reply | None] = 0, None
        for count, steps in enumerate(all_rounds, 1):
            inputs = [step for step in steps if not isinstance(step, Reply)]
            if any(step != self._session.steps.get(step.id) for step in inputs):  # an experiment has changed it
                break
            reply = self.answered_by.get(inputs[-1].id) if inputs else None
            if reply and self.inputs[reply.id][-1].id == inputs[-1].id:
                found = count, reply
        return found

    def first_related(self, all_rounds: list[list[Step]]) -> Reply | None:
        originals = (self.original(step) for steps in all_rounds for step in steps)
        return next((self.answered_by[step.id] for step in originals if step.id in self.answered_by), None)

    def reply_to_same_inputs(self, inputs: list[Step]) -> Reply | None:
        """Return the recorded reply that answered exactly these results and texts, if there is one."""
        originals = [self.original(step) for step in inputs]
        reply = self.answered_by.get(originals[0].id) if inputs else None
        if reply is None or {step.id for step in originals} != {step.id for step in self.inputs[reply.id]}:
            return None
        return reply if all(map(self.is_unchanged, inputs)) else None

    def is_unchanged(self, step: Step) -> bool:
        """Whether a step says what the recorded one that it was made from said."""
        return _what_it_says(step) == _what_it_says(self.original(step))


def _what_it_says(step: Step) -> Step:
    """A step without its place, and without the tasks' notifications, which are carried over to a request apart."""
    if isinstance(step, User | Notice):
        step = structs.replace(step, content=map_text(step.content, partial(TASK_NOTIFICATION.sub, r"\g<task>")))
    return structs.replace(step, id=0, parent=0, number=0, at=0, origin="live", source=0, scope="", **_timing(step))


def _timing(step: Step) -> Json:
    return {"seconds": 0, "retries": ()} if isinstance(step, Result) else {}
