"""One call of `probe` with its result, in each wire format."""

import json
from typing import Any

from benchmarks.texts import tool_output

Json = dict[str, Any]


def call_id(n: int) -> str:
    return f"toolu_{n:06d}"


def in_messages(n: int) -> list[Json]:
    call = {"type": "tool_use", "id": call_id(n), "name": "probe", "input": {"n": n}}
    result = {"type": "tool_result", "tool_use_id": call_id(n), "content": tool_output(n)}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": f"Checking item {n}."}, call]},
        {"role": "user", "content": [result]},
    ]


def in_chat(n: int) -> list[Json]:
    call = {"id": call_id(n), "type": "function", "function": {"name": "probe", "arguments": json.dumps({"n": n})}}
    return [
        {"role": "assistant", "content": f"Checking item {n}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id(n), "content": tool_output(n)},
    ]


def in_responses(n: int) -> list[Json]:
    return [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"Checking item {n}."}]},
        {"type": "function_call", "call_id": call_id(n), "name": "probe", "arguments": json.dumps({"n": n})},
        {"type": "function_call_output", "call_id": call_id(n), "output": tool_output(n)},
    ]
