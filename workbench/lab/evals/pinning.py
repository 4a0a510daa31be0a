"""Turning a branch into a pinned test. The file is meant for git, so secrets and personal data are always masked."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from workbench.agent.folder import Agent, load_agent
from workbench.analysis.query import as_text, word_for
from workbench.analysis.run_query import fold, text_finder
from workbench.errors import InputError
from workbench.lab.evals.case import EVALS, Case, Expect, PinnedFile, Recorded, skill_placeholder
from workbench.lab.evals.masking import CaseMasker
from workbench.lab.evals.private_files import PrivateFiles
from workbench.lab.evals.recording import PATH_PLACEHOLDER, NewRecording
from workbench.lab.evals.writing import as_toml
from workbench.session.blocks import map_text
from workbench.session.history import History, ToolInvocation
from workbench.session.known_tools import essential_arguments
from workbench.session.loads import holds_text, with_new_file
from workbench.session.paths import answer_of, status_of
from workbench.session.spans import Span
from workbench.session.spec import LOAD_SKILL, READ_RESULT
from workbench.session.steps import Content, Result, text_of
from workbench.session.tree import Branch
from workbench.sources.forms import render
from workbench.sources.reads import own_result_spans
from workbench.util.redaction import split_at_labels

StepSpans = Mapping[int, tuple[Span, ...]]  # by step id

SPARE_STEPS = 2  # room for one more call and its result
LONGEST_ARGUMENT = 60  # characters; of a longer one only the beginning is expected
MOST_FACTS = 3
_ANY_PATH = "\U000f0000"  # a private character, which stands for a wildcard until the text around it is escaped
_CHARS_SEARCHED_FOR_FACTS = 10_000
_WORD_WITH_DIGIT = re.compile(r"(?<![\w-])[\w-]*\d(?:[\w-]|[.,:]\d)*")  # an id, an amount, a date or a time


def pin(
    branch: Branch,
    folder: Path,
    name: str,
    *,
    replace: bool = False,
    spans: StepSpans | None = None,
    share_private: bool = False,
) -> Path:
    """Write a branch of our own agent as evals/NAME.toml in its folder, and return that path."""
    case = case_of(branch.history, load_agent(folder), spans, share_private=share_private)
    return write_test(case, folder, name, replace=replace)


def write_test(case: Case, folder: Path, name: str, *, replace: bool, recording: NewRecording | None = None) -> Path:
    """Write evals/NAME.toml, and beside it the recording that it names. Return the path of the first."""
    name = name.removesuffix(".toml")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a test. Use letters, digits, dots, hyphens and underscores.")
    text = as_toml(case)
    path = folder / EVALS / f"{name}.toml"
    if path.exists() and not replace:
        raise InputError(f"{path} already exists. Choose another name, or replace it with --force.")
    try:
        path.parent.mkdir(exist_ok=True)
        if recording:
            recording.write(folder, path.parent / case.recording)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def require_pinnable(history: History) -> None:
    if not history.replies:
        raise InputError("There is nothing to pin yet: the model has not replied on this branch.")
    if not history.messages:
        raise InputError("This run cannot be pinned: its recording holds no user message.")


def private_reads(history: History, folder: Path) -> dict[int, set[str]]:
    """The private files that each read names, by its position. A test runs those again, and holds none of them."""
    files = PrivateFiles(folder)
    reads = (each for each in history.invocations if each.tool and each.tool.kind in ("python", "mcp"))
    answered = (each for each in reads if not each.writes and each.answer and each.answer.origin != "edited")
    return {each.position: named for each in answered if (named := files.named_by(each.call))}


def case_of(history: History, agent: Agent, spans: StepSpans | None = None, *, share_private: bool = False) -> Case:
    """Make the test that expects a run to go as this one did. Without `spans`, skills are known by today's text."""
    require_pinnable(history)
    private = {} if share_private else private_reads(history, agent.folder)
    masker = CaseMasker(history, agent, run_again=private)
    stopped_write = next((each for each in history.invocations if each.writes and not _was_settled(each)), None)
    if stopped_write:  # it has no answer to record, so the test is about the decision to make it
        history = _through(history, stopped_write)
    invocations = [each for each in history.invocations if each.call.name != READ_RESULT]
    with_spans = [
        (each, _skill_spans(each, agent, spans or {})) for each in invocations if each.position not in private
    ]
    recorded = (_recorded_answer(each, found, masker) for each, found in with_spans if not _must_run_again(each, found))
    expect = expectations(history, invocations, masker)
    return Case(
        messages=tuple(masker.text(message.words or message.text) for message in history.messages),
        files=_files_of(history, masker),
        expect=structs.replace(expect, answer=()) if private else expect,  # the answer may repeat a private file
        recorded=tuple(answer for answer in recorded if answer),
    )


def _files_of(history: History, masker: CaseMasker) -> tuple[PinnedFile, ...]:
    """The messages' files. Text is masked like everything else, but an image or a PDF cannot be."""
    return tuple(
        PinnedFile(number, masker.text(file.name), masker.value(file.block))
        for number, message in enumerate(history.messages, start=1)
        for file in message.files
    )


def _was_settled(invocation: ToolInvocation) -> bool:
    return invocation.result is not None and not invocation.denied_or_interrupted


def _through(history: History, invocation: ToolInvocation) -> History:
    """The history up to the results of the reply that made a call."""
    results = [each.result for each in history.by_step[invocation.call.reply.id] if each.result]
    last_id = max(step.id for step in (invocation.call.reply, *results))
    return History(step for step in history.steps if step.id <= last_id)


def expectations(history: History, invocations: list[ToolInvocation], masker: CaseMasker) -> Expect:
    """Expect these calls of a run, and its ending."""
    calls, denied = [], []
    for invocation in invocations:
        outcome = invocation.result.outcome if invocation.result else None
        if outcome == "denied":
            denied.append(_denied_call(invocation, invocations, masker))
        elif outcome != "rejected":
            calls.append(expected_call(invocation, masker))
    never = (*dict.fromkeys(denied), *_forbidden_calls(history, invocations))

    status, _ = status_of(history.steps)
    if status != "done":
        return Expect(calls=tuple(calls), never=never, one_decision=True)
    return Expect(
        calls=tuple(calls),
        never=never,
        answer=_expected_in_answer(answer_of(history.steps), invocations, masker),
        max_steps=history.steps[-1].number + SPARE_STEPS,
    )


def _denied_call(invocation: ToolInvocation, invocations: list[ToolInvocation], masker: CaseMasker) -> str:
    """Return the query that forbids a denied call: its whole tool, unless the user allowed another call of that."""
    same_tool = [each for each in invocations if each.call.name == invocation.call.name]
    if not any(each.answer for each in same_tool):
        return word_for("tool", invocation.call.name)
    repeat = f" repeat:>{invocation.repeat - 1}" if invocation.repeat > 1 else ""
    return expected_call(invocation, masker) + repeat


def expected_call(invocation: ToolInvocation, masker: CaseMasker, *, whole: bool = False) -> str:
    """Return the query that matches a call and its arguments, of which long ones are cut short unless `whole`."""
    call = invocation.call
    arguments = masker.arguments(invocation)
    if invocation.spec.external:
        arguments = essential_arguments(call.name, arguments, invocation.tool.schema if invocation.tool else {})
    if not isinstance(arguments, dict):
        arguments = {}
    if call.name == LOAD_SKILL and "file" not in arguments:
        return word_for("skill", arguments.get("name"))

    words = [word_for("tool", call.name)]
    ignored = masker.unrepeatable_arguments(invocation)
    for name, value in arguments.items():
        if name in ignored or ":" in name:  # a query cannot name an argument with a colon
            continue
        text = PATH_PLACEHOLDER.sub(_ANY_PATH, as_text(value))
        beginning = split_at_labels(text)[0]
        if isinstance(value, str) and not whole:
            beginning = beginning[:LONGEST_ARGUMENT]
        wildcard = "" if beginning == text else "*"
        words.append(word_for(f"input.{name}", beginning).replace(_ANY_PATH, "*") + wildcard)
    return " ".join(words)


def _forbidden_calls(history: History, invocations: list[ToolInvocation]) -> tuple[str, ...]:
    """Return queries for what the run did not do: other writes, errors, and more repeats."""
    called = {each.call.name for each in invocations}
    queries = [
        word_for("tool", tool.name)
        for tool in history.spec().tools
        if tool.kind in ("python", "mcp") and tool.writes and tool.name not in called
    ]
    if not any(each.result and each.result.is_error for each in invocations):
        queries.append("is:error")
    if invocations:
        queries.append(f"repeat:>{max(each.repeat for each in invocations)}")
    return tuple(queries)


def _expected_in_answer(answer: str, invocations: list[ToolInvocation], masker: CaseMasker) -> tuple[str, ...]:
    """Return what the answer took from tool results, which a rewording would keep, or else its longest word.

    Nothing that masking changes is expected, because a model may say either the stand-in or the real value.
    """
    masked_answer = " ".join(split_at_labels(PATH_PLACEHOLDER.sub(" ", masker.text(answer))))
    folded_answer = fold(answer)

    def is_said(text: str) -> bool:
        if fold(text) not in folded_answer:  # true of most, and far quicker to tell than to compile a finder
            return False
        return all(map(text_finder(text), (answer, masked_answer)))

    values: list[str] = []
    for invocation in reversed(invocations):
        if invocation.result and invocation.call.name != LOAD_SKILL:
            values += _values_in(text_of(masker.value(invocation.result.content)))
    facts = [value for value in dict.fromkeys(values) if 3 <= len(value) <= 40 and is_said(value)]
    if facts:
        return tuple(facts[:MOST_FACTS])
    words = sorted(filter(is_said, re.findall(r"\w+", masked_answer)), key=len)
    return tuple(words[-1:])


def _values_in(result: str) -> list[str]:
    """Return a result's words that have a digit and, if it is JSON, its strings."""
    values = _WORD_WITH_DIGIT.findall(result[:_CHARS_SEARCHED_FOR_FACTS])
    with suppress(ValueError, RecursionError):
        values += [leaf for leaf in _leaves(json.loads(result)) if isinstance(leaf, str)]
    return values


def _skill_spans(invocation: ToolInvocation, agent: Agent, known: StepSpans) -> list[Span]:
    result, spec = invocation.result, invocation.spec
    if result is None or result.origin == "edited" or spec.external:
        return []
    return list(
        known.get(result.id) or own_result_spans(agent, {spec.name: spec}, invocation.call, result, result.text, ())
    )


def _must_run_again(invocation: ToolInvocation, spans: list[Span]) -> bool:
    """Whether a read gave a skill's text in a layout that no placeholder stands for, or the output of its script."""
    if invocation.writes:
        return False
    return any(span.form == "output" or not holds_text(span.text, render(span.form, span.source)) for span in spans)


def _recorded_answer(invocation: ToolInvocation, spans: list[Span], masker: CaseMasker) -> Recorded | None:
    """Record a call's answer. Skills and sub-agents are part of what is tested, so their text is never recorded."""
    call, result = invocation.call, invocation.result
    if result is None or result.outcome != "answered":
        return None
    content = result.text if _has_null(result.content) else result.content  # TOML has no null
    if result.origin != "edited":
        tool = invocation.spec.tools_by_name.get(call.name)
        if tool and tool.kind in ("builtin", "agent"):
            return None
        content = _with_skill_placeholders(content, result, invocation, spans)

    arguments = masker.arguments(invocation)
    is_live_read = result.origin != "edited" and not invocation.writes
    return Recorded(
        tool=call.name,
        input=json.dumps(arguments, ensure_ascii=False) if _has_null(arguments) else arguments,
        result=masker.value(content),
        is_error=result.is_error,
        ignore=masker.unrepeatable_arguments(invocation),
        check_input=not masker.breaks_schema(invocation),
        version=result.version if is_live_read else "",
    )


def _with_skill_placeholders(
    content: Content, result: Result, invocation: ToolInvocation, spans: list[Span]
) -> Content:
    skills = [(skill.name, text) for skill in invocation.spec.skills for text in (skill.text, skill.body)]
    for span in spans:
        if span.skill and span.form != "output":
            _, skill_name, other_file = span.skill
            skills.append((f"{skill_name}/{other_file or Path(span.file).name}", render(span.form, span.source)))
    for name, text in skills:
        if holds_text(result.text, text):
            content = map_text(content, partial(with_new_file, old=text, new=skill_placeholder(name)))
    return content


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _has_null(value: Any) -> bool:
    return any(leaf is None for leaf in _leaves(value))
