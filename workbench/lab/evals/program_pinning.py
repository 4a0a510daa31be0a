"""Pinning another program's run. Only the program can build its requests, so the test keeps them, in a recording."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from workbench.agent.folder import Agent
from workbench.analysis.query import word_for
from workbench.errors import InputError
from workbench.lab.evals.case import Case, Expect
from workbench.lab.evals.masking import CaseMasker
from workbench.lab.evals.pinning import expectations, expected_call, require_pinnable, write_test
from workbench.lab.evals.privacy import PrivateTextRemover
from workbench.lab.evals.recording import RECORDING_SUFFIX, NewRecording, SessionRewriter, local_paths, shown_messages
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.spec import READ_RESULT
from workbench.session.steps import Fork, Reply, Step, Stop
from workbench.session.sub_agent_branches import forks_from, sub_agent_branches
from workbench.session.tree import Branch, Session
from workbench.session.wire import request_body
from workbench.toolbox.versions import is_inside_folder

_MOST_FORBIDDEN_CALLS = 5


class ProgramTest(NamedTuple):
    case: Case  # without the name of its recording
    recording: NewRecording


def pin_program(test: ProgramTest, folder: Path, name: str, *, replace: bool = False) -> Path:
    """Write evals/NAME.toml and its recording, and return the path of the first."""
    name = name.removesuffix(".toml")
    case = structs.replace(test.case, recording=name + RECORDING_SUFFIX)
    return write_test(case, folder, name, replace=replace, recording=test.recording)


def program_test(
    session: Session, branch: Branch, agent: Agent, start: Step | None = None, *, share_private: bool = False
) -> ProgramTest:
    """Make the test that expects a run to go as this branch did. The session's spans must have been found.

    The test asks the model from the reply `start` on: by default from where the branch was rerun, or else throughout.
    """
    history = branch.history
    require_pinnable(history)
    steps = _steps_needed(session, branch)
    sources = [span.source for span in session.steps_by_span if is_inside_folder(span.file)]
    masker = CaseMasker(history, agent, also_private=_all_that_was_sent(session, steps), also_public=sources)
    without_paths = _path_remover(agent.folder)
    rewriter = SessionRewriter(lambda value: masker.value(without_paths(value)))
    whole = rewriter.copy(session, steps, branch.tip)
    recording = NewRecording(shared=whole, whole=whole)
    if not share_private:
        remover = PrivateTextRemover(session, steps, agent.folder)
        shared = remover.shared_copy(branch.tip)
        if remover.left_out:
            recording = NewRecording(rewriter.copy(shared, shared.steps.values(), branch.tip), whole, remover.left_out)

    replies = [step for step in history.steps if isinstance(step, Reply)]
    first_id = start.id if start else _first_rerun_id(history)
    first = next((reply for reply in replies if reply.id >= first_id), None)
    if first is None:
        raise InputError("There is nothing to pin yet: the model has not replied since this rerun began.")
    case = Case(
        messages=shown_messages(recording.shared.branch.history),
        start=0 if first is replies[0] else first.number,
        expect=_expectations(recording.shared, first, masker),
    )
    return ProgramTest(case, recording)


def _first_rerun_id(history: History) -> int:
    return next((step.id for step in history.steps if isinstance(step, Fork) and step.resend), 0)


def _steps_needed(session: Session, branch: Branch) -> list[Step]:
    """Return a branch's steps and those of the branches that it left, which have the requests that it was built on.

    Those are cut where the pinned conversation ends, so that the test sends no further message.
    """
    turns = len(branch.history.messages)
    steps: dict[int, Step] = {}
    ends: dict[int, int] = {}  # by a branch's tip: the last of its steps that is kept
    tips = [branch.tip]
    while tips:
        tip = tips.pop()
        if tip in ends or tip not in session.steps:
            continue
        path = session.path(tip)
        if later_messages := History(path).messages[turns:]:
            path = session.path(later_messages[0].parent)
        ends[tip] = path[-1].id
        steps |= {step.id: step for step in path}
        tips += [step.left for step in path if isinstance(step, Fork)]
        tips += [each.tip for each in sub_agent_branches(session) if forks_from(each, path)]
    return [
        structs.replace(step, left=ends.get(step.left, 0)) if isinstance(step, Fork) else step
        for _, step in sorted(steps.items())
    ]


def _all_that_was_sent(session: Session, steps: list[Step]) -> list[Any]:
    """A secret may be named as one in any of these. Each conversation's last request has all of its earlier text."""
    contents = [structs.replace(step, wire=None) if isinstance(step, Reply | Stop) else step for step in steps]
    with_requests = [step for step in steps if isinstance(step, Reply) and step.wire and step.wire.get("request")]
    last_by_scope = {reply.scope: reply for reply in with_requests}
    requests = [json.loads(request_body(session.steps, reply.id)) for reply in last_by_scope.values()]
    spans = [session.spans.get(step.id, ()) for step in steps]
    return [msgspec.to_builtins([contents, spans]), requests]


def _path_remover(folder: Path) -> Callable[[Any], Any]:
    """Return a function that puts placeholders in place of this machine's paths."""
    placeholders = {path: name for name, path in reversed(local_paths(folder).items()) if len(path) > 1}
    longest_first = "|".join(map(re.escape, sorted(placeholders, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.])(?:{longest_first})(?![\w-])")

    def without_paths(value: Any) -> Any:
        return pattern.sub(lambda found: placeholders[found[0]], value) if isinstance(value, str) else value

    return without_paths


def _expectations(recording: Session, start: Reply, masker: CaseMasker) -> Expect:
    history = recording.branch.history
    made = [each for each in history.invocations if each.call.reply.id >= start.id and each.call.name != READ_RESULT]
    expect = expectations(history, made, masker)
    never = list(expect.never)

    called = sorted({each.call.name for each in made if each.writes})
    if any(tool.writes and tool.name not in called for tool in history.spec().tools):
        never.append(" ".join(["is:write", *(word_for("-tool", name) for name in called)]))
    # The recording can answer the writes that a rerun got rid of, so no cut would show that one is back.
    dropped = [each for each in _dropped_writes(recording, start) if each.call.name in called]
    for invocation in dropped[: 1 if expect.one_decision else _MOST_FORBIDDEN_CALLS]:
        query = expected_call(invocation, masker)
        never.append(expected_call(invocation, masker, whole=True) if query in expect.calls else query)
    return structs.replace(expect, never=tuple(query for query in dict.fromkeys(never) if query not in expect.calls))


def _dropped_writes(recording: Session, start: Reply) -> list[ToolInvocation]:
    """The writes that the branches which were left made from `start` on, and that the pinned branch does not make."""
    history = recording.branch.history
    return [
        old
        for left in Cassette(recording, history).left
        for old in left.invocations
        if old.writes
        and old.call.reply.number >= start.number
        and not any(old.is_same_call(new.call, new.tool) for new in history.invocations)
    ]
