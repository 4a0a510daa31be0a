"""The example agent, as `init` hands it out."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.agents import lines_of, write_files
from tests.support.api import call
from tests.toolbox.harness import agent_of
from workbench.agent.example import copy_example
from workbench.lab.lint import lint


@pytest.fixture
def folder(tmp_path):
    copy_example(tmp_path / "agent")
    return tmp_path / "agent"


async def test_a_refund_is_previewed_checked_and_paid_once(folder, api):
    async with agent_of(folder, {}, api, approve=()) as agent:
        assert lint(agent.runtime) == []
        assert {name for name, tool in agent.tools.items() if tool.writes} == {"issue_refund", "send_slack_notice"}
        stop = await agent.run(call("issue_refund", order_id="ORD-1042"))
        assert (stop.reason, stop.partial) == ("approval", "Pays 42,000 KRW back for ORD-1042.")
        assert (await agent.failure("issue_refund", order_id="ORD-12345"))["error"] == "not_refundable"
        assert (await agent.failure("issue_refund", order_id="ORD-1"))["error"] == "not_found"
        assert (await agent.failure("issue_refund", order_id="1042"))["error"] == "invalid_arguments"
        assert not (folder / ".workbench").exists()
        agent.runtime.consent.approved.add("issue_refund")
        assert await agent.text("issue_refund", order_id="ORD-1042") == "Refunded ORD-1042: 42,000 KRW."
        assert (await agent.failure("issue_refund", order_id="ORD-1042"))["error"] == "already_refunded"
    assert [json.loads(line)["order_id"] for line in lines_of(folder / ".workbench/ledger.jsonl")] == ["ORD-1042"]
    assert lines_of(folder / ".workbench/.gitignore") == ["*"]


async def test_the_office_tools(folder, api):
    async with agent_of(folder, {".env": "A=1", ".workbench/note": "x", "../outside.txt": "x"}, api) as agent:
        # Monday to Monday over Christmas, a Thursday. A half day on a Saturday costs nothing.
        period = {"start": "2025-12-22", "end": "2025-12-29", "half_days": ["2025-12-24", "2025-12-27"]}
        counted = {"leave_days": 4.5, "weekend_days": 2, "public_holidays": {"2025-12-25": "Christmas Day"}}
        assert await agent.value("count_leave_days", **period) == counted
        for wrong in ({"end": "2025-12-21"}, {"end": "2035-12-29"}, {"half_days": ["2026-01-05"]}):
            assert (await agent.failure("count_leave_days", **period | wrong))["error"] == "bad_period"

        assert len((await agent.value("get_schedule", day="2025-12-22"))["meetings"]) == 2
        assert "Monday" in (await agent.value("get_schedule", day="2025-12-27"))["suggestion"]
        assert "vpn" in (await agent.value("search_helpdesk", query="coffee"))["suggestion"]

        assert (await agent.text("read_file", path="prompts/system.md")).startswith("# Role")
        assert "prompts/system.md" in (await agent.failure("read_file", path="prompts/sys/tem.md"))["suggestion"]
        (folder / "link").symlink_to(".env")
        for path in (".env", "tools/../.env", ".workbench/note", "link", "../outside.txt", f"{folder}/../outside.txt"):
            assert (await agent.failure("read_file", path=path))["error"] == "forbidden"


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers["authorization"], body))
        status, answer = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        server.requests, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_search_and_slack_with_and_without_their_services(folder, api, service):
    async with agent_of(folder, {".env": f"TAVILY_BASE_URL={service.url}"}, api) as agent:
        assert "TAVILY_API_KEY" in (await agent.failure("web_search", query="books"))["message"]
        assert "Saved to .workbench/outbox.jsonl" in await agent.text("send_slack_notice", text="점심")
        assert json.loads((folder / ".workbench/outbox.jsonl").read_bytes())["text"] == "점심"

        variables = f"TAVILY_BASE_URL={service.url}\nTAVILY_API_KEY=dummy-tavily\nSLACK_WEBHOOK_URL={service.url}/hook"
        write_files(folder, {".env": variables})
        service.answers = [(429, "Slow down"), (200, {"results": [{"title": "T", "url": "U", "content": "C"}]})]
        assert await agent.value("web_search", query="books") == {"pages": [{"title": "T", "url": "U", "excerpt": "C"}]}
        assert agent.sent.startswith("<untrusted_data>")
        assert service.requests == [("/search", "Bearer dummy-tavily", {"query": "books", "max_results": 5})] * 2
        service.answers = [(200, {"results": []}), (401, "dummy-tavily is wrong"), (503, "Down"), (200, "ok")]
        assert "suggestion" in await agent.value("web_search", query="books")
        stop = await agent.run(call("web_search", query="books"))
        assert (stop.reason, "dummy-tavily" in stop.message) == ("unrecoverable", False)
        assert (await agent.failure("send_slack_notice", text="Hi"))["error"] == "unavailable"
        assert "Posted to Slack" in await agent.text("send_slack_notice", text="<!channel> & co")
        assert service.requests[-1] == ("/hook", None, {"text": "&lt;!channel&gt; &amp; co"})


FIRST_QUESTIONS = {
    "Where is order ORD-1042?": ("get_order_status", "lost"),
    "주문 ORD-12345는 어디에 있나요?": ("get_order_status", "shipping"),
    "Refund order #1042": ("load_skill get_order_status issue_refund", "Refunded ORD-1042"),
    "#2077을 환불해 주세요": ("load_skill get_order_status issue_refund", "Refunded ORD-2077"),
    "How many leave days do I have left?": ("load_skill get_leave_balance", "11.5"),
    "Search the helpdesk for VPN": ("search_helpdesk", "Open the VPN app"),
    "What meetings do I have on 2025-12-22?": ("get_schedule", "Weekly planning"),
    "Search the web for news": ("web_search", "- error: no_key"),
    "What is 2 + 2?": ("", "not a language model"),
}


async def test_the_stand_in_answers_a_newcomers_first_questions(folder):
    async with agent_of(folder, {"workbench.toml": 'model = "offline"'}) as agent:
        for question, (calls, words) in FIRST_QUESTIONS.items():
            answer = await agent.ask(question)
            assert " ".join(each.call.name for each in agent.runner.branch.history.invocations) == calls, question
            assert words in answer
