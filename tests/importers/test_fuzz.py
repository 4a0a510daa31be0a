"""Whatever a file holds, it is refused with an InputError or gives requests that the API accepts."""

import json
from contextlib import suppress

import pytest

from tests.fuzz.seeded import fuzz, mangle, randoms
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
    "pi": [
        *agents.PI_SESSION,
        agents.context_edit("7", "6", "4", agents.PI_CALL),
        agents.context_edit("8", "7", "5", [TEXT]),
        agents.context_edit("9", "8", "3", None),
    ],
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


@pytest.mark.parametrize("name", SAMPLES)
@fuzz(120, random=randoms)
def test_a_mangled_transcript(tmp_path_factory, name, random):
    records = json.loads(json.dumps(SAMPLES[name]))
    mangle(records, random)
    path = write_lines(tmp_path_factory.getbasetemp() / "mangled.jsonl", records)
    with suppress(InputError):
        check_every_branch(read_session(path))
