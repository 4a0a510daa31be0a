"""Claude Code's background tasks on a fork. A call only starts one, and a later notification reports its end.

A sub-agent that is run again finishes at once. Its caller gets the recorded result of the call all the same, and the
new answer comes in the recorded notification, so that nothing but the answer differs.
"""

import html
import re
from typing import TypeVar

from msgspec import structs

from workbench.session.blocks import map_text
from workbench.session.cassette import Cassette
from workbench.session.edits import reused
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import answer_of, is_answer, last_content_step, spec_in_force
from workbench.session.steps import Call, Notice, Result, Step, User
from workbench.session.tree import Session
from workbench.session.wrappers import TASK_NOTIFICATION, finished_tasks, started_sub_agent

Text = TypeVar("Text", User, Notice)

_CALL_ID = re.compile(r"(?<=<tool-use-id>)[^<]*")
_ANSWER = re.compile(r"(?<=<result>).*(?=</result>)", re.DOTALL)


def recorded_launch(call: Call, agent: str, cassette: Cassette) -> Result | None:
    """Return a call's recorded result if that only says that a sub-agent has started in the background."""
    recorded = cassette.answer(call, agent)
    return recorded if recorded and started_sub_agent(recorded.text) else None


def notices_due(cassette: Cassette, *, has_answered: bool) -> list[Notice]:
    """Return the recorded notices that come next. An agent that has answered also gets any that it still waits for."""
    in_step = [notice for notice in cassette.notices() if not _is_out_of_place(notice, cassette)]
    if in_step or not has_answered or cassette.mode.model == "recorded":
        return in_step
    turn = len(cassette.history.messages)
    for recording in cassette.left:
        for (recorded_turn, _), notices in recording.notices.items():
            for notice in notices:
                if recorded_turn <= turn and _reports_own_task(notice, cassette):
                    return [notice]
    return []


def was_just_notified(cassette: Cassette) -> bool:
    """Whether a fork has had a task's notification since the last reply. Claude Code then asks the model again."""
    notices = cassette.history.notices.get(cassette.history.point, ())
    return bool(cassette.left) and any(finished_tasks(notice.text) for notice in notices)


def resent(step: Text, session: Session, history: History) -> Text:
    """Copy a recorded notice or message, with this branch's step, call id and answer where it has the old ones."""

    def updated(found: re.Match[str]) -> str:
        launch = _launch_of(found["task"], history)
        if launch is None:
            return found[0]
        notification = _CALL_ID.sub(lambda _: launch.call.id, found[0], count=1)
        answer = _new_answer(launch, session)
        if answer is None:
            return notification
        return _ANSWER.sub(lambda _: html.escape(answer, quote=False), notification, count=1)

    copy = reused(step)
    if isinstance(copy, Notice) and copy.revises:
        own = next((each.id for each in reversed(history.steps) if each.source == copy.revises), copy.revises)
        return structs.replace(copy, revises=own)
    if not finished_tasks(step.text):
        return copy
    return structs.replace(copy, content=map_text(step.content, lambda text: TASK_NOTIFICATION.sub(updated, text)))


def addresses_rerun_sub_agent(call: Call, session: Session, history: History) -> bool:
    """Whether a call names a background sub-agent that was run again. Its recorded result is of the old run."""
    arguments = str(call.input)
    for launch in history.invocations:
        task = started_sub_agent(launch.result.text) if launch.result else ""
        if task and task in arguments and _new_answer(launch, session) is not None:
            return True
    return False


def _launch_of(task: str, history: History) -> ToolInvocation | None:
    return next((each for each in history.invocations if each.result and task in each.result.text), None)


def _new_answer(launch: ToolInvocation, session: Session) -> str | None:
    """The answer of a call's sub-agent, if that was run again."""
    assert launch.result
    path, scope = session.path(launch.result.id), launch.call.inner_scope
    was_run_again = spec_in_force(path, scope).as_sent and is_answer(last_content_step(path, scope))
    return answer_of(path, scope) if was_run_again else None


def _reports_own_task(notice: Notice, cassette: Cassette) -> bool:
    """Whether a notice reports a task that this branch has started, and is still to be sent."""
    history, session = cassette.history, cassette.session
    if not any(_launch_of(task, history) for task in finished_tasks(notice.text)):
        return False
    sent = (each for notices in history.notices.values() for each in notices)
    return all(_original(each, session) is not _original(notice, session) for each in sent)


def _is_out_of_place(notice: Notice, cassette: Cassette) -> bool:
    """Whether a notice reports a recorded task that this branch has not started, or has heard of already."""
    tasks = finished_tasks(notice.text)
    is_known = any(_launch_of(task, recording) for task in tasks for recording in cassette.left)
    return is_known and not _reports_own_task(notice, cassette)


def _original(step: Step, session: Session) -> Step:
    while step.source < step.id and step.source in session.steps:
        step = session.steps[step.source]
    return step
