import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.api import call, thinking
from workbench.analysis.diff import diff
from workbench.lab.rerun import fork_to_rerun
from workbench.session.paths import answer_of


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "llama", "choices": [choice]}


def calling(name, *pieces):
    first = {"index": 0, "id": "call.1", "type": "function", "function": {"name": name, "arguments": ""}}
    rest = [chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}) for piece in pieces]
    return [chunk({"role": "assistant", "tool_calls": [first]}), *rest, chunk({}, "tool_calls")]


@pytest.fixture
def chat(monkeypatch, api):
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            server.keys.append(self.headers["authorization"])
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(f"data: {json.dumps(each)}\n\n" for each in server.script.pop(0)).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.script, server.keys = [], [], []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_address[1]}/v1")
    yield server
    server.shutdown()
    server.server_close()


async def test_a_session_is_rerun_on_another_provider_and_then_goes_on_with_claude(chat, api, shop):
    rig = await shop()
    api.say([thinking(), call("get_order_status", order_id="ORD-1")], "It is lost.")
    await rig.ask()
    before = rig.history
    chat.script += [calling("get_order_status", '{"order_id":', '"ORD-1"}')]
    chat.script += [[chunk({"role": "assistant", "content": "It is "}), chunk({"content": "lost."}, "stop")]]
    rig.runtime.use_model("openai:llama")
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    assert await rig.run() is None
    assert not diff(before, rig.history).differs
    assert chat.requests[1]["model"] == "llama" and "lost" in chat.requests[1]["messages"][-1]["content"]
    assert "dummy-key-for-tests" not in str(chat.keys)
    rig.runtime.use_model("")
    assert await rig.ask("Thanks.") is None


async def test_cut_and_truncated_replies_are_no_answers(chat, shop):
    rig = await shop({"workbench.toml": 'model = "openai:llama"'}, approve=["all"])
    chat.script += [[chunk({"role": "assistant", "content": "Hal"})]]
    chat.script += [[*calling("issue_refund", '{"order_id": "OR')[:-1], chunk({}, "length")]]
    stop = await rig.ask()
    assert stop.failed and stop.partial == "Hal" and answer_of(rig.history.steps) == ""
    assert (await rig.run()).reason == "max_tokens"
    assert rig.ledger == []
