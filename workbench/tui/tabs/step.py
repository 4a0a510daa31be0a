"""The first tab: all that is known of the selected step."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from workbench.analysis.changes import Change, spec_changes, text_diff
from workbench.session.history import ToolInvocation
from workbench.session.spans import Span
from workbench.session.spec import Tool
from workbench.session.spend import spend_of
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User
from workbench.tui import labels
from workbench.tui.lines.blocks import (
    BLANK,
    LineDocument,
    Section,
    StyledText,
    StyledTexts,
    data,
    diff_lines,
    heading,
    line,
    long_text,
    paragraph,
    table,
    tinted,
)
from workbench.tui.tabs.sources import text_by_source
from workbench.tui.theme import ACCENT, BAD, GOOD, MUTED, STRONG, THINKING, TOOL, WARN, link
from workbench.tui.view_state import ViewState
from workbench.util.json_fields import Json, as_dict, as_text
from workbench.util.text import counted, one_line

_FILES_SHOWN = 50
_EMPTY = "Each step shows here in full: arguments, results, output and timing. Request has what the model is sent."


def as_json(value: Any) -> str:
    """A value as indented JSON, with its keys in their own order."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def step_tab(state: ViewState) -> LineDocument:
    item, timeline = state.selected, state.timeline
    invocation = timeline.invocation(item)
    if invocation:
        return [[BLANK], *_call(state, invocation, item if isinstance(item, Result) else None)]
    if isinstance(item, Step):
        return [[BLANK], *_step(state, item)]
    if state.replay or not timeline.steps:
        return [[BLANK, paragraph((_EMPTY, MUTED))]]
    about = labels.joined([(labels.next_text(state.status), STRONG), labels.consequence(state.status)])
    request = paragraph(("Request", ACCENT + link("show_tab", "Request")), (" has what the model is sent next.", MUTED))
    return [[BLANK, paragraph(*about), BLANK, request]]


def change_sections(changes: list[Change]) -> Iterator[Section]:
    for change in changes:
        yield [heading(change.title, (change.path, MUTED))]
        yield diff_lines(change.lines)


def _titled(title: str, body: Section, *note: StyledText) -> list[Section]:
    return [[heading(title, *note)], body]


def _with_texts_apart(title: str, value: Any, *note: StyledText) -> Iterator[Section]:
    """A JSON value. Its fields of several lines, such as a script or a traceback, follow it as plain text."""
    texts = {name: text for name, text in as_dict(value).items() if isinstance(text, str) and "\n" in text.strip()}
    if not texts:
        yield from _titled(title, data(as_json(value)), *note)
        return
    others = {name: each for name, each in value.items() if name not in texts}
    yield from _titled(title, data(as_json(others)) if others else (), *note)
    for name, text in texts.items():
        yield [line((f"{one_line(name)}:", MUTED))]
        yield long_text(text, margin=["  "])


def _call(state: ViewState, invocation: ToolInvocation, result: Result | None) -> Iterator[Section]:
    """A call: its tool, its arguments, and its result or why it has none."""
    from workbench.toolbox.checks import check_arguments  # kept out of the first frame

    call = invocation.call
    tool = _tool_of(state, invocation)
    place = f"{tool.path}:{tool.line}" if tool and tool.path and tool.line else ""
    kind = _kind(tool) if not state.is_programs_run else ("the program's own", MUTED)
    about = [
        paragraph(*labels.joined([(call.name, TOOL + STRONG), kind, *_timing(state, result)])),
        paragraph(*labels.joined([(call.id, MUTED), (place, MUTED)])),
    ]
    yield about
    failure = check_arguments(tool, call.input) if tool else None
    verdict: StyledText = ""
    if failure:
        verdict = "✗ invalid", BAD
    elif tool and tool.kind != "external":
        verdict = "✓ valid", GOOD
    yield from _with_texts_apart("arguments", call.input, verdict)
    if failure:
        yield [paragraph((failure.message, BAD))]
    yield from _argument_edit(state, invocation)
    yield from _recorded_decision(state, invocation)
    if result:
        yield from _result(state, result)
    elif state.session.writes.may_have_run(call) and not state.busy:
        yield [heading("result", ("may have run", BAD)), paragraph(("It was started, and no result came.", BAD))]
    else:
        hint = "n goes on, e gives a result by hand, and a edits the arguments."
        if not state.capabilities.runs_tools:
            hint = "The program runs it. While the reply is held, a edits the arguments."
        yield [heading("result", ("none yet", WARN)), paragraph((hint, MUTED))]


def _recorded_decision(state: ViewState, invocation: ToolInvocation) -> Iterator[Section]:
    """What the model did in place of the call at which a rerun has stopped."""
    if state.recorded_decision is None or state.recorded_decision[0] is not invocation:
        return
    _, before = state.recorded_decision
    step = f"step {before.step.number}", MUTED
    if before.invocation is None:
        yield from _titled("before, it answered", long_text(before.text), step)
    elif before.invocation.call.name == invocation.call.name:
        changes = text_diff(as_json(before.invocation.call.input), as_json(invocation.call.input))
        yield from _titled("against the call before", diff_lines(changes), step)
    else:
        call = before.invocation.call
        yield from _titled("before, it called", data(as_json(call.input)), (one_line(call.name), TOOL))


def _tool_of(state: ViewState, invocation: ToolInvocation) -> Tool | None:
    """A call's tool as it was recorded. It is today's for a call that waits, or that was made before any setup."""
    name, recorded = invocation.call.name, invocation.spec
    if (invocation.result or state.is_programs_run) and recorded.tools:
        return recorded.tools_by_name.get(name)
    current = state.debugger.specs.get(recorded.name, recorded)
    return current.tools_by_name.get(name) or recorded.tools_by_name.get(name)


def _kind(tool: Tool | None) -> StyledText:
    if tool is None or tool.kind == "external":
        return "no such tool here", MUTED
    if tool.kind == "agent":
        return "sub-agent", MUTED
    if tool.sandbox:
        return ("writes in the sandbox" if tool.writes else "read-only, in the sandbox"), GOOD
    return ("writes", WARN) if tool.writes else ("read-only", GOOD)


def _timing(state: ViewState, result: Result | None) -> StyledTexts:
    if result is None:
        return ()
    start = state.session.steps.get(result.parent)
    consent = f"allowed by {start.consent}" if isinstance(start, Start) else ""
    return [*labels.figures(result), (consent, MUTED), *labels.marks(state.timeline, result)]


def _argument_edit(state: ViewState, invocation: ToolInvocation) -> Iterator[Section]:
    call, original = invocation.call, _original(state, invocation.call.reply)
    calls = original.calls if isinstance(original, Reply) else []
    if call.index < len(calls) and calls[call.index].input != call.input:
        told = "the model is told" if call.reply.tell else "sent as the model's own"
        changes = text_diff(as_json(calls[call.index].input), as_json(call.input))
        yield from _titled("your edit", diff_lines(changes), (told, WARN))


def _result(state: ViewState, result: Result) -> Iterator[Section]:
    yield from _edit(state, result)
    size = counted(len(result.text), "character")
    error = "error" if result.is_error else ""
    note = labels.joined([(error, BAD), (size, MUTED)])
    # What a script printed depends on its file, but is not that file's text.
    quoted = [(span, span.text) for span in state.debugger.known_spans(result) if span.form != "output"]
    if quoted:
        yield from text_by_source("result", result.text, quoted)
    elif failure := failure_fields(result):
        yield from _with_texts_apart("result", failure, *note)
    else:
        yield from _titled("result", data(result.text), *note)
    if result.state_notes:
        yield from _titled("state", tinted("\n".join(result.state_notes), WARN))
    yield from _files(result)
    if result.output:
        yield from _titled("printed", long_text(result.output))
    if result.traceback:
        yield from _titled("traceback", tinted(result.traceback, BAD))
    yield from _retries(result)


def failure_fields(result: Result) -> Json:
    """The fields of an error whose `message` has several lines, which are hard to read as JSON. Otherwise empty."""
    if not result.is_error:
        return {}
    try:
        fields = as_dict(msgspec.json.decode(result.text))
    except (ValueError, RecursionError):
        return {}
    return fields if "\n" in as_text(fields.get("message")).strip() else {}


def _files(result: Result) -> Iterator[Section]:
    """What a call did to the files in the sandbox."""
    for file in result.files[:_FILES_SHOWN]:
        note = file.change if file.change == "deleted" else f"{file.change}, {counted(file.size, 'byte')}"
        yield from _titled(one_line(file.path), diff_lines(file.diff.splitlines()), (note, MUTED))
    if len(result.files) > _FILES_SHOWN:
        yield [BLANK, paragraph((f"And {counted(len(result.files) - _FILES_SHOWN, 'more file')}.", MUTED))]


def _retries(step: Reply | Result) -> list[Section]:
    return _titled("retries", tinted("\n".join(step.retries), WARN)) if step.retries else []


def _original(state: ViewState, step: User | Reply | Result) -> User | Reply | Result | None:
    """What an edited step was edited from, looking past copies of the edit."""
    source: Step | None = step
    while isinstance(source, User | Reply | Result) and source.origin == "edited" and source.content == step.content:
        source = state.session.steps.get(source.source) if source.source < source.id else None
    return source if isinstance(source, User | Reply | Result) and source is not step else None


def _edit(state: ViewState, step: User | Reply | Result) -> list[Section]:
    """The user's edit of a step, as a diff."""
    original = _original(state, step)
    changes = text_diff(original.text, step.text) if original else []
    return _titled("your edit", diff_lines(changes)) if changes else []


def _step(state: ViewState, step: Step) -> Iterator[Section]:
    timeline = state.timeline
    if isinstance(step, User | Reply):
        name = labels.author(step) if isinstance(step, User) else labels.speaker(step.model)
        yield [paragraph(*labels.joined([name, f"step {step.number}", *labels.marks(timeline, step)]))]
    else:
        yield [paragraph(*labels.title(timeline, step))]
    match step:
        case Reply():
            if step.id in timeline.stale:
                yield [paragraph(("Today's files would send the model something else here. r reruns.", WARN))]
            yield [BLANK, table([[[(name, MUTED)], [value]] for name, value in _facts(step) if value], headed=False)]
            yield from _edit(state, step)
            yield from _content(step.content)
            yield from _retries(step)
        case User():
            yield from _edit(state, step)
            files = step.files
            others = [block for block in step.content if all(block is not file.block for file in files)]
            yield from _content(others, state.debugger.known_spans(step))
            for file in files:
                yield from _titled("file", long_text(file.data) if file.is_text else (), one_line(file.label))
        case Result():
            yield from _result(state, step)
        case Notice():
            yield from _content(step.content, state.debugger.known_spans(step))
        case Stop():
            yield from _titled("why", long_text(step.message))
            if step.partial:
                yield from _titled("so far", long_text(step.partial))
        case Setup():
            yield from change_sections(spec_changes(timeline.replaced_by(step) or step.spec, step.spec))
        case Fork():
            yield [BLANK, paragraph(("A branch begins here. [ and ] switch branches, and d compares them.", MUTED))]


def _facts(reply: Reply) -> list[tuple[str, str]]:
    """The rows of a reply's table. One with an empty value is left out."""
    spend = spend_of([reply])
    cached = f" ({spend.cached_tokens:,} cached)" if spend.cached_tokens else ""
    return [
        ("model", reply.model),
        ("stop", reply.stop_reason + (f" {reply.stop_details}" if reply.stop_details else "")),
        ("tokens", f"{spend.input_tokens:,} in{cached}, {spend.output_tokens:,} out" if spend.tokens else ""),
        ("time", labels.duration(reply.seconds) if reply.seconds else ""),
        ("cost", spend.dollars),
    ]


def _content(blocks: list[Json], spans: Sequence[Span] = ()) -> Iterator[Section]:
    for block in blocks:
        kind = str(block.get("type"))
        if kind == "text":
            yield from text_by_source(kind, str(block.get(kind, "")), [(span, span.text) for span in spans])
        elif kind == "thinking":
            yield from _titled(kind, tinted(str(block.get(kind, "")), THINKING))
        elif kind == "tool_use":
            yield from _with_texts_apart("call", block.get("input"), (str(block.get("name")), TOOL))
        else:
            yield from _titled(kind, data(as_json(block)))
