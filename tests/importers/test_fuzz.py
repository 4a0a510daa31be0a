"""Whatever a file holds, it is refused with an InputError or gives requests that the API accepts."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.importers import test_agent_logs as agents
from tests.importers import test_atif as atif
from tests.importers import test_claude_code as code
from tests.importers import test_inspect as inspect
from tests.importers import test_logs as logs
from tests.importers import test_messages as messages
from tests.importers import test_traces as traces
from tests.importers.checks import check_every_branch, write_lines
from workbench.errors import InputError
from workbench.importers.reading import read_session

TEXT = {"type": "text", "text": "Hi"}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
SERVER = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
]
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": [TEXT], "is_error": True}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
TOOLS = [
    {"name": "look", "input_schema": {"type": "object"}},
    {"name": "web_search", "type": "web_search_20250305"},
    {"type": "function", "function": {"name": "a.b", "parameters": {"anyOf": []}}},
]
SAMPLES = {
    "codex": agents.ROLLOUT,
    "pi": agents.PI_SESSION,
    "inspect": [inspect.HEADER | {"samples": [inspect.SAMPLE]}],
    "genai": [traces.otlp(traces.GENAI)],
    "openinference": [traces.jaeger(traces.OPENINFERENCE)],
    "langfuse": [traces.LANGFUSE],
    "claude-code": [
        {"type": "api-request-shape", "shape": {"system": [TEXT], "tools": TOOLS[:2]}},
        *code.BEFORE_COMPACTION,
        *code.compaction("r2", preservedMessages={"uuids": ["c2", "r2"]}),
        code.claude("t", "s", code.use("b", "Task", prompt="look"), **code.at(1)),
        *code.sidechain("x", "look", 2, agentId="x"),
        code.result("tr", "t", "b", [TEXT], toolUseResult={"agentId": "x"}),
        code.row("attachment", "q", "c1", attachment={"type": "queued_command", "prompt": "Stop"}),
        {"type": "result", "subtype": "error_max_turns", "total_cost_usd": 1, "errors": ["Too long."]},
    ],
    "anthropic": [
        {
            "model": "m",
            "max_tokens": 9,
            "system": [TEXT],
            "tools": TOOLS,
            "messages": [
                {"role": "user", "content": [TEXT]},
                {"role": "assistant", "content": [THINKING, *SERVER, code.use("a")], "stop_reason": "tool_use"},
                {"role": "user", "content": [RESULT, TEXT]},
            ],
        }
    ],
    "openai-langchain": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "usage": {"prompt_tokens": 1}},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
        {"lc": 1, "id": ["AIMessage"], "kwargs": {"content": "", "tool_calls": [{"id": "a", "name": "b", "args": {}}]}},
        {"type": "tool", "data": {"content": [TEXT], "tool_call_id": "a", "status": "error"}},
    ],
    "log": [
        *(logs.request("a", logs.RUN[:1]), logs.openai(logs.RUN[1]), logs.request("b", logs.RUN[:3])),
        *(logs.anthropic(logs.RUN[3]), messages.VERCEL, messages.BEDROCK),
    ],
    "atif": [
        {
            "schema_version": "ATIF-v1.8",
            "agent": {"tool_definitions": TOOLS[2:]},
            "steps": [atif.ASK, atif.calling({"content": [TEXT], "subagent_trajectory_ref": [{"session_id": "x"}]})],
            "subagent_trajectories": [atif.trajectory(atif.ANSWER | {"metrics": {"cost_usd": 1}}, session_id="x")],
        }
    ],
}
ODD_VALUES = [None, True, -1, 10**400, float("nan"), "", " ", "\ud83d", "a/b\0", [], {}, [None], [{}], {"type": []}]


def places(value):
    """Every (container, key) inside a value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("name", SAMPLES)
@settings(deadline=None, database=None, derandomize=True, max_examples=120)
@given(random=st.randoms(use_true_random=True))
def test_a_mangled_transcript(tmp_path_factory, name, random):
    records = json.loads(json.dumps(SAMPLES[name]))
    for _ in range(random.randint(1, 6)):
        found = list(places(records))
        if not found:
            break
        (container, key), (donor, donor_key) = random.choices(found, k=2)
        alike = [other[key] for other, other_key in found if other_key == key]
        if random.random() < 0.2:
            del container[key]
        else:
            container[key] = copy.deepcopy(
                random.choice([random.choice(ODD_VALUES), random.choice(alike), donor[donor_key]])
            )
    path = write_lines(tmp_path_factory.getbasetemp() / "mangled.jsonl", records)
    with suppress(InputError):
        check_every_branch(read_session(path))
