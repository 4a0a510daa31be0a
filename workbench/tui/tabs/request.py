"""The tabs about a request: its body, how it differs from the one before, and what fills it."""

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Raw
from textual.strip import Strip

from workbench.analysis.context import ContextPart, breakdown, request_changes, tool_name
from workbench.session.paths import active_scope, spec_in_force
from workbench.session.request import Request
from workbench.session.spec import AgentSpec
from workbench.session.spend import compact, estimate_tokens
from workbench.session.steps import Reply, text_of
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LazySequence,
    LineDocument,
    Section,
    StyledTexts,
    bar,
    data,
    fit,
    heading,
    line,
    paragraph,
    tinted,
)
from workbench.tui.tabs.sources import source_link, text_by_source
from workbench.tui.tabs.step import as_json, change_sections
from workbench.tui.theme import ACCENT, BAD, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.tui.view_state import ViewState
from workbench.util.json_fields import Json
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.sources.agents import RequestSource

_MOST_REPAIRS = 20
_WIDTH_FOR_BARS = 46
_PART_STYLES = {"prompt": ACCENT, "skill": GOOD, "tool": TOOL, "messages": MODEL, "results": WARN}


class ShownRequest(NamedTuple):
    request: Request
    spec: AgentSpec
    reply: Reply | None  # None for the next request
    caveat: str = ""  # how it may differ from what was sent, or will be


def _selected_reply(state: ViewState) -> Reply | None:
    """The selected reply, or else the first that comes after the selected step."""
    steps = state.timeline.steps
    start = min(state.index, state.timeline.shown)
    scope = steps[start].scope if start < len(steps) else ""
    for step in islice(steps, start, None):
        if isinstance(step, Reply) and step.scope == scope:
            return step
    return None


def request_sources(state: ViewState) -> list["RequestSource"]:
    """The files in the selected request."""
    return state.debugger.sources(_selected_reply(state), branch=state.branch, wait=False)


def selected_request(state: ViewState) -> ShownRequest:
    """The request that the selected reply answered, or else the first that comes after the selected step."""
    if reply := _selected_reply(state):
        return _past_request(state, reply)
    upcoming = state.debugger.next_request(branch=state.branch, wait=False)
    return ShownRequest(upcoming.request, upcoming.spec, None, upcoming.caveat)


def _past_request(state: ViewState, reply: Reply) -> ShownRequest:
    spec = spec_in_force(state.session.path(reply.id), reply.scope)
    caveat = ""
    if (reply.origin != "live" or spec.external) and not reply.wire:
        caveat = "Rebuilt from the steps: the workbench did not send it for this reply."
    return ShownRequest(state.debugger.request_of(reply, branch=state.branch), spec, reply, caveat)


def _introduction(state: ViewState, shown: ShownRequest) -> Section:
    name = f"Request of step {shown.reply.number}" if shown.reply else "The next request"
    blocks = [BLANK, paragraph(*joined([(name, STRONG), (f"~{compact(shown.request.tokens)} tokens", MUTED)]))]
    if shown.caveat:
        blocks.append(paragraph((shown.caveat, WARN)))
    if not shown.reply and state.timeline.waiting:
        blocks.append(paragraph(("Calls still wait. Their results will replace the placeholders here.", WARN)))
    return blocks


def request_tab(state: ViewState) -> LineDocument:
    shown = selected_request(state)
    request = shown.request
    fields = msgspec.json.decode(request.body, type=dict[str, Raw])
    messages = msgspec.json.decode(fields.pop(request.messages_field), type=list[Raw])
    rest: Json = {name: msgspec.json.decode(value) for name, value in fields.items()}
    prompt_field = "instructions" if request.format == "responses" else "system"
    system, tools = rest.pop(prompt_field, ""), rest.pop("tools", [])
    top: list[Section] = [_introduction(state, shown)]
    if request.repairs:
        repairs = list(request.repairs[:_MOST_REPAIRS])
        if len(request.repairs) > _MOST_REPAIRS:
            repairs.append(f"… and {len(request.repairs) - _MOST_REPAIRS} more")
        top += [[heading("adjusted")], tinted("\n".join(repairs), WARN)]
    if request.betas:
        rest["anthropic-beta"] = request.betas
    top += [[heading("options")], data(as_json(rest))]
    if system:
        in_prompt = [(each.span, each.text) for each in request_sources(state) if each.span.place == "prompt"]
        top += text_by_source(prompt_field, text_of(system), in_prompt)
    top += [[heading("tool", (tool_name(tool), TOOL)), *data(as_json(tool))] for tool in tools]

    def section(index: int) -> Section:
        if index < len(top):
            return top[index]
        number = index - len(top)
        message = msgspec.json.decode(messages[number])
        kind = message.get("role") or message.get("type")
        title = heading(f"message {number + 1} of {len(messages)}", (str(kind), MUTED))
        return [title, *data(as_json(message["content"] if request.format == "messages" else message))]

    return LazySequence(len(top) + len(messages), section)


def changes_tab(state: ViewState) -> LineDocument:
    shown, timeline = selected_request(state), state.timeline
    scope = shown.reply.scope if shown.reply else active_scope(timeline.steps)
    earlier = timeline.steps[: timeline.index_of(shown.reply) if shown.reply else None]
    replies = (step for step in reversed(earlier) if isinstance(step, Reply) and step.scope == scope)
    before = next(replies, None)
    if before is None:
        return [_introduction(state, shown), [BLANK, paragraph(("No request came before it.", MUTED))]]
    found = request_changes(state.debugger.request_of(before, branch=state.branch), shown.request)
    summary = [
        BLANK,
        paragraph(f"Since the request of step {before.number}: {counted(found.appended, 'message')} added."),
        paragraph((found.cache_break, BAD) if found.cache_break else ("Nothing broke the prompt cache.", GOOD)),
    ]
    return [_introduction(state, shown), summary, *change_sections(found.changes)]


def context_tab(state: ViewState) -> LineDocument:
    shown = selected_request(state)
    parts = breakdown(shown.request, shown.spec)
    total = sum(part.tokens for part in parts)
    rows = [_part_row(part, largest=parts[0].tokens, total=total) for part in parts]
    filling = [heading("what fills it", ("estimated tokens", MUTED)), *rows]
    return [_introduction(state, shown), _files_in_request(state), filling]


def _part_row(part: ContextPart, *, largest: int, total: int) -> Block:
    style = _PART_STYLES[part.kind]
    figures: StyledTexts = [f" {compact(part.tokens):>6}", (f" {part.tokens / total:4.0%}", MUTED)]

    def layout(width: int) -> list[Strip]:
        share = bar(part.tokens / largest, 10, style) if width >= _WIDTH_FOR_BARS else ()
        return [fit([(f"{part.kind} ", style), part.name], [*share, *figures], width)]

    return Block(layout)


def _files_in_request(state: ViewState) -> Section:
    rows = [
        line(source_link(each.span), right=[f" {compact(estimate_tokens(len(each.text.encode()))):>6}"])
        for each in request_sources(state)
    ]
    return [heading("from files", ("e opens one", MUTED)), *rows] if rows else []
