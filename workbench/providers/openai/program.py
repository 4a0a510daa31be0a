"""Writes a request as the program whose run it continues would, from its recorded requests and today's text."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.providers.openai.common import OpenAIFormat
from workbench.providers.openai.quirks import with_quirks
from workbench.session.blocks import without
from workbench.session.program_history import ProgramHistory, ProgramInput, ProgramRound, needs_server_history
from workbench.session.request import Request
from workbench.session.spans import spliced_json
from workbench.session.spec import AgentSpec, model_name
from workbench.session.steps import Endpoint, Notice, Reply, Result, User, text_blocks, text_of
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

_MODEL_OPTIONS = ("reasoning", "reasoning_effort", "include")  # another model may refuse them
# With these a rerun would write into the program's own conversation, or return before its reply.
_DROPPED_FIELDS = ("previous_response_id", "conversation", "background")
_INTERRUPTED = "This call was interrupted."


class ProgramRequestWriter:
    def __init__(self, wire_format: OpenAIFormat, history: ProgramHistory, endpoint: Endpoint) -> None:
        self._format = wire_format
        self._history = history
        self._server = endpoint.server
        self._same_model = history.spec.model == history.recorded_spec.model
        self._quirks = endpoint.quirks
        # Chat Completions servers that add reasoning to a call refuse the call without it.
        self._keeps_reasoning = history.keeps_reasoning or wire_format.name == "chat"
        self._repairs: dict[str, None] = {}  # a set that keeps its order

    def write(self, request: Request) -> Request:
        history, wire_format = self._history, self._format
        entries = self._prompt_entries() + self._recorded(self._after_prompt(history.start))
        for each in history.rounds:
            entries += self._round(each)
        body = history.latest | {wire_format.entries_field: entries}
        if len(entries) == 1 and entries == wire_format.entries(history.latest):  # it may have been plain text
            body = history.latest
        body = self._with_splices(self._with_spec(self._with_server_history(body)))
        if wire_format.name == "chat":
            body = with_quirks(body, self._quirks)
        headers = tuple(
            (name, value) for name, value in history.headers.items() if name in wire_format.recorded_headers
        )
        return replace(
            request,
            body=json.dumps(body, separators=(",", ":")).encode(),  # msgspec refuses a lone surrogate
            format=wire_format.name,
            betas=(),
            headers=headers if self._same_model else (),
            repairs=tuple(self._repairs),
            replies={},
            program=None,
        )

    def _note(self, repair: str) -> None:
        self._repairs[repair] = None

    # The history

    def _prompt_entries(self) -> list[Json]:
        history = self._history
        body = history.first if needs_server_history(history.latest) else history.latest
        return self._format.entries(body)[: self._prompt_length(body)]

    def _prompt_length(self, body: Json) -> int:
        """As when it was recorded, a request's last entry is a message whatever its role."""
        return min(self._format.prompt_entries(body), len(self._format.entries(body)) - 1)

    def _after_prompt(self, body: Json) -> list[Json]:
        return self._format.entries(body)[self._prompt_length(body) :] if body else []

    def _last_entries(self, body: Json) -> list[Json]:
        """The entries of a recorded request that follow the model's last one."""
        entries = self._after_prompt(body)
        count = len(entries)
        while count and not self._is_from_model(entries[count - 1]):
            count -= 1
        return entries[count:]

    def _is_from_model(self, entry: Json) -> bool:
        return bool(self._format.read_entry(entry)["role"] == "assistant")

    def _recorded(self, entries: list[Json]) -> list[Json]:
        if self._keeps_reasoning and self._same_model and self._history.endpoint.server == self._server:
            return entries
        return self._without_reasoning(entries)

    def _without_reasoning(self, entries: list[Json]) -> list[Json]:
        kept = []
        for entry in entries:
            kept += self._format.without_reasoning(entry) if self._is_from_model(entry) else [entry]
        if kept != entries:
            self._note("Left out earlier reasoning, which goes back only to its own server and model.")
        return kept

    def _round(self, each: ProgramRound) -> list[Json]:
        entries = [entry for reply in each.replies for entry in self._reply(reply, is_last=reply is each.replies[-1])]
        reply_entries = list(entries)
        calls = each.replies[-1].calls if each.replies else []
        results = {one.step.index: one for one in each.inputs if isinstance(one.step, Result)}
        note = each.replies[-1].tell if each.replies else ""
        if each.is_recorded and results.keys() == {call.index for call in calls} and not note:
            new_ids = {results[call.index].call_id: call.id for call in calls}
            recorded = self._last_entries(each.inputs[0].body)
            return entries + [self._format.with_call_ids(entry, new_ids) for entry in recorded]
        for call in calls:
            entries.append(self._result(call.id, results.get(call.index), reply_entries))
        if note:
            entries += self._format.message_entries("user", text_blocks(note))
        for one in each.inputs:
            if isinstance(one.step, User | Notice):
                entries += self._format.message_entries(self._role_of(one), one.step.content)
        return entries

    def _reply(self, reply: Reply, *, is_last: bool) -> list[Json]:
        keeps_calls = is_last and reply.complete
        blocks = [block for block in reply.content if keeps_calls or block.get("type") != "tool_use"]
        if reply.endpoint is None or reply.endpoint.format != self._format.name:
            return self._format.reply_entries(blocks, [])
        entries = self._format.reply_entries(blocks, reply.native)
        if reply.wire:
            return self._recorded(entries)
        is_own = self._keeps_reasoning and reply.endpoint.server == self._server
        return entries if is_own else self._without_reasoning(entries)

    def _result(self, call_id: str, result: ProgramInput | None, reply_entries: list[Json]) -> Json:
        """A result as the program wrote it or, if it is new or edited, as the format has it."""
        entry = self._format.result_entry(call_id, reply_entries)
        if result is None or not isinstance(result.step, Result):
            return self._format.with_result(entry, call_id, _INTERRUPTED, is_error=True)
        for recorded in self._last_entries(result.body):
            if self._format.with_result(recorded, result.call_id, "") is not recorded:
                entry = self._format.with_call_ids(recorded, {result.call_id: call_id})
                if result.is_unchanged:
                    return entry
                break
        return self._format.with_result(entry, call_id, result.step.content, result.step.is_error)

    def _role_of(self, message: ProgramInput) -> str:
        """Text that the program sent as the system's or the developer's keeps that role."""
        if isinstance(message.original, Notice):
            for entry in self._last_entries(message.body):
                if "role" in entry and message.original.text in text_of(self._format.read_entry(entry)["content"]):
                    return as_text(entry["role"])
        return "user"

    # The rest of the body

    def _with_server_history(self, body: Json) -> Json:
        """The request has the whole history, but for any part that the server held before the recording began."""
        first = self._history.first
        if first.get("conversation"):
            self._note("Left out the server's conversation, with whatever it held before the recording.")
        previous = first.get("previous_response_id")
        dropped = [name for name in _DROPPED_FIELDS if body.get(name)]
        return without(body, *dropped) | ({"previous_response_id": previous} if previous else {})

    def _with_spec(self, body: Json) -> Json:
        """Put in whatever an experiment or `--model` has changed in the recorded agent."""
        spec, recorded = self._history.spec, self._history.recorded_spec
        if not self._same_model:
            body = without(body, *_MODEL_OPTIONS) | {"model": model_name(spec.model)}
        if spec.prompt != recorded.prompt:
            texts = [spec.prompt] if isinstance(spec.prompt, str) else [text_of([block]) for block in spec.prompt]
            count = len(self._format.prompt_texts(body))
            texts += [""] * (count - len(texts))
            body = self._format.with_prompt(body, [*texts[: count - 1], "\n\n".join(texts[count - 1 :])])
        if body.get("tools"):
            body = body | {"tools": list(self._tools(as_dicts(body["tools"]), recorded, spec))}
        return body

    def _tools(self, tools: list[Json], recorded: AgentSpec, spec: AgentSpec) -> Iterator[Json]:
        for tool in tools:
            name = as_text((as_dict(tool.get("function")) or tool).get("name"))
            if tool.get("type") == "mcp":  # a session file must not name a URL for the API to call
                self._note(f"Left out the MCP server {tool.get('server_label')}, which the API would call.")
            elif name in spec.tools_by_name or name not in recorded.tools_by_name:
                yield tool

    def _with_splices(self, body: Json) -> Json:
        """Make the splices everywhere but in what the model itself wrote."""
        splices, files = self._history.spec.splices, set[str]()
        if not splices:
            return body

        def spliced(value: Any) -> Any:
            return spliced_json(value, splices, files)

        history_field = self._format.entries_field
        fields = {name: spliced(body[name]) for name in (self._format.prompt_field, "tools") if name in body}
        if isinstance(body[history_field], str):
            fields[history_field] = spliced(body[history_field])
        else:
            fields[history_field] = [
                each if self._is_from_model(each) else spliced(each) for each in body[history_field]
            ]
        for file in sorted(files):
            self._note(f"Put the current text of {file} in.")
        return body | fields
