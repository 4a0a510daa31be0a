"""Other programs' logs of a given size, in each format that has an importer."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks import exchanges
from benchmarks.exchanges import call_id
from benchmarks.rig import MODEL
from benchmarks.texts import tool_output
from workbench.session.steps import canonical, text_blocks
from workbench.util.json_fields import Json

CALLS_IN_A_SAMPLE = 10  # for the formats that hold many runs, and repeat a run's history with each model call
_TIME = "2026-01-01T00:00:00Z"
_PROMPT = "Be brief. " * 500


def _write_lines(path: Path, rows: Iterable[Json]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _question(n: int) -> Json:
    return {"role": "user", "content": f"Question {n}?"}


def claude_code(path: Path, calls: int) -> None:
    """With the rows that record each request."""

    def rows() -> Iterator[Json]:
        shape = {"system": text_blocks(_PROMPT), "tools": [{"name": "probe", "input_schema": {"type": "object"}}]}
        yield {"type": "api-request-shape", "shapeHash": "shape", "shape": shape}
        new_messages: list[Json] = [{"role": "user", "content": text_blocks("Go on.")}]
        yield {"type": "user", "message": new_messages[0]}
        for n in range(calls):
            yield {
                "type": "api-request",
                "id": f"request-{n}",
                "base": f"request-{n - 1}" if n else None,
                "shapeHash": "shape",
                "params": {"model": MODEL, "max_tokens": 1024},
                "keep": 2 * n + 1 - len(new_messages),
                "tail": [hashlib.sha256(canonical(message)).hexdigest() for message in new_messages],
                "cacheControl": [{"path": ["messages", 2 * n, "content", 0], "value": {"type": "ephemeral"}}],
            }
            reply, result = new_messages = exchanges.in_messages(n)
            about_reply = {"id": f"msg_{n}", "model": MODEL}
            yield {"type": "assistant", "requestRef": f"request-{n}", "message": reply | about_reply}
            yield {"type": "user", "message": result}

    _write_lines(path, rows())


def chat(path: Path, calls: int) -> None:
    messages = [message for n in range(calls) for message in exchanges.in_chat(n)]
    path.write_text(json.dumps({"model": MODEL, "messages": [_question(0), *messages]}))


def langchain(path: Path, calls: int) -> None:
    messages: list[Json] = [{"type": "human", "content": "Go on."}]
    for n in range(calls):
        call = {"id": call_id(n), "name": "probe", "args": {"n": n}}
        messages.append({"type": "ai", "content": "", "tool_calls": [call]})
        messages.append({"type": "tool", "tool_call_id": call_id(n), "content": tool_output(n)})
    path.write_text(json.dumps(messages))


def codex(path: Path, calls: int) -> None:
    tools = {"type": "additional_tools", "tools": [{"type": "function", "name": "probe", "parameters": {}}]}
    items = [tools, {"type": "message", **_question(0)}]
    items += [item for n in range(calls) for item in exchanges.in_responses(n)]
    opening: list[Json] = [
        {"type": "session_meta", "payload": {"id": "run", "base_instructions": {"text": _PROMPT}}},
        {"type": "turn_context", "payload": {"model": "gpt-5"}},
    ]
    _write_lines(path, opening + [{"type": "response_item", "timestamp": _TIME, "payload": item} for item in items])


def pi(path: Path, calls: int) -> None:
    messages = [_question(0)]
    for n in range(calls):
        call = {"type": "toolCall", "id": call_id(n), "name": "probe", "arguments": {"n": n}}
        messages.append({"role": "assistant", "content": [call], "model": MODEL, "stopReason": "toolUse"})
        messages.append({"role": "toolResult", "toolCallId": call_id(n), "content": text_blocks(tool_output(n))})
    rows: list[Json] = [{"type": "session", "version": 3, "id": "run", "timestamp": _TIME, "cwd": "/project"}]
    for n, message in enumerate(messages):
        rows.append({"type": "message", "id": f"e{n}", "parentId": f"e{n - 1}" if n else None, "message": message})
    _write_lines(path, rows)


def atif(path: Path, calls: int) -> None:
    steps: list[Json] = [{"source": "user", "message": "Go on."}]
    for n in range(calls):
        call = {"tool_call_id": call_id(n), "function_name": "probe", "arguments": {"n": n}}
        results = [{"source_call_id": call_id(n), "content": tool_output(n)}]
        steps.append({"source": "agent", "message": "", "tool_calls": [call], "observation": {"results": results}})
    path.write_text(json.dumps({"schema_version": "ATIF-v1.5", "agent": {"model_name": MODEL}, "steps": steps}))


def _model_calls(sample: int) -> Iterator[tuple[list[Json], Json]]:
    """The chat messages that each model call of one short run was sent, and its reply."""
    history = [_question(sample)]
    for n in range(sample * CALLS_IN_A_SAMPLE, (sample + 1) * CALLS_IN_A_SAMPLE):
        reply, result = exchanges.in_chat(n)
        yield history, reply
        history = [*history, reply, result]


def _as_inspect_message(message: Json) -> Json:
    if "tool_calls" not in message:
        return message
    [call] = message["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    return message | {"tool_calls": [{"id": call["id"], "function": "probe", "arguments": arguments}]}


def _inspect_sample(number: int) -> Json:
    events: list[Json] = []
    for history, reply in _model_calls(number):
        *sent, answer = messages = [_as_inspect_message(message) for message in (*history, reply)]
        output = {"choices": [{"message": answer}], "usage": {"input_tokens": 1200, "output_tokens": 80}}
        events.append({"event": "model", "model": f"anthropic/{MODEL}", "input": sent, "output": output})
    return {"id": number, "epoch": 1, "messages": messages, "events": events, "scores": {"match": {"value": "C"}}}


_INSPECT_HEADER = {"status": "success", "eval": {"task": "probe", "model": f"anthropic/{MODEL}"}}


def inspect_json(path: Path, calls: int) -> None:
    samples = [_inspect_sample(n) for n in range(calls // CALLS_IN_A_SAMPLE)]
    path.write_text(json.dumps(_INSPECT_HEADER | {"samples": samples}))


def inspect_archive(path: Path, calls: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("header.json", json.dumps(_INSPECT_HEADER))
        for n in range(calls // CALLS_IN_A_SAMPLE):
            archive.writestr(f"samples/{n}_epoch_1.json", json.dumps(_inspect_sample(n)))


def langfuse(path: Path, calls: int) -> None:
    observations = []
    for sample in range(calls // CALLS_IN_A_SAMPLE):
        for n, (history, reply) in enumerate(_model_calls(sample)):
            place = {"traceId": f"t{sample}", "id": f"o{sample}-{n}", "startTime": f"2026-01-01T00:00:{n:02}Z"}
            observations.append({"type": "GENERATION", **place, "model": MODEL, "input": history, "output": reply})
    path.write_text(json.dumps({"data": observations}))


def opentelemetry(path: Path, calls: int) -> None:
    """A line for each trace, in the OpenInference convention."""

    def trace(sample: int) -> Json:
        spans = []
        for n, (history, reply) in enumerate(_model_calls(sample), 1):
            texts = {
                "openinference.span.kind": "LLM",
                "input.value": json.dumps({"model": MODEL, "messages": history}),
                "output.value": json.dumps({"choices": [{"message": reply}]}),
            }
            attributes = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
            place = {"traceId": f"{sample + 1:032x}", "spanId": f"{n:016x}", "startTimeUnixNano": str(n * 10**9)}
            spans.append({"name": "chat", **place, "attributes": attributes})
        return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}

    _write_lines(path, map(trace, range(calls // CALLS_IN_A_SAMPLE)))


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "Claude Code with its requests": claude_code,
    "OpenAI chat": chat,
    "LangChain": langchain,
    "Codex": codex,
    "pi": pi,
    "ATIF": atif,
    "Inspect's JSON": inspect_json,
    "Inspect's `.eval`": inspect_archive,
    "Langfuse": langfuse,
    "OpenTelemetry": opentelemetry,
}
