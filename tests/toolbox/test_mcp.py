import json
import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.api import call
from tests.toolbox.harness import agent_of, is_gone, until

DEMO = str(Path(__file__).with_name("mcp_demo.py"))
SETTINGS = "[tools]\ndie.read_only = true\nhang = {read_only = true, timeout = 0.2, retries = 0}"


def config(**servers):
    return {".mcp.json": json.dumps({"mcpServers": servers}, indent=2)}


async def test_a_closed_server_leaves_no_logging_handler_behind(tmp_path):
    loggers = [logging.getLogger(name) for name in ("mcp", "client")]
    async with agent_of(tmp_path, config(gone={"command": str(tmp_path / "missing")})):
        assert all(logger.handlers for logger in loggers)
    assert not any(logger.handlers for logger in loggers)


async def test_a_stdio_server_answers_fails_dies_and_comes_back(tmp_path, api):
    server = {"command": sys.executable, "args": [DEMO], "env": {"CITY": "${TOWN}", "SIZE": "${UNSET:-9}"}}
    files = config(demo=server) | {".env": "TOWN=Seoul", "workbench.toml": SETTINGS}
    async with agent_of(tmp_path, files, api) as agent:
        assert agent.problems == []
        assert agent.tools["demo_echo"].writes
        result = await agent.result("demo_echo", text="안녕")
        assert (result.text, "echoing" in result.output) == ("안녕", True)
        assert await agent.go_on("variables", names=["CITY", "SIZE", "TOWN", "ANTHROPIC_API_KEY"]) == "Seoul 9 - -"
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}
        await agent.go_on("picture")
        assert agent.results[-1].content == [image]
        assert "Not today." in json.loads(await agent.go_on("refuse"))["message"]
        assert json.loads(await agent.go_on("hang"))["error"] == "timeout"

        first = int(await agent.go_on("pid"))
        await agent.save({"skills/new.md": "Be brief."})
        assert int(await agent.go_on("pid")) == first
        os.kill(first, signal.SIGKILL)
        await until(lambda: is_gone(first))
        second = int(await agent.go_on("pid"))  # a write, which must not be blamed for a death before it
        assert second != first
        assert "server_unavailable" in await agent.go_on("die")
        assert "whatever pid {} kept in memory" in agent.results[-1].state_notes[-1]
        assert await agent.go_on("variables", names=["CITY"]) == "Seoul"
        assert "pid {} was not run by the process" in " ".join(agent.results[-1].state_notes)

        third = int(await agent.go_on("pid"))
        of_another_run = await agent.value("pid")
        assert of_another_run != third
        await until(lambda: is_gone(third))
    assert is_gone(of_another_run)


@contextmanager
def http_server(port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        port = listener.getsockname()[1]
        process = subprocess.Popen([sys.executable, DEMO, str(listener.fileno())], pass_fds=[listener.fileno()])
    with process:
        try:
            yield port, process
        finally:
            process.kill()


async def test_an_http_server_gets_its_headers_and_is_found_again(tmp_path, api):
    with http_server() as (port, process):
        server = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "${TEAM}"}}
        async with agent_of(tmp_path, config(demo=server) | {".env": "TEAM=blue"}, api) as agent:
            assert await agent.text("header", name="x-team") == "blue"
            assert agent.results[-1].state_notes == ()
            (note,) = (await agent.result("pid")).state_notes
            assert note.startswith('header {"name":"x-team"} was sent to the same server by another run')
            assert (await agent.run(call("die"))).reason == "may_have_run"
            process.wait()
            assert (await agent.failure("pid"))["error"] == "server_unavailable"
            with http_server(port) as (_, restarted):
                assert await agent.value("pid") == restarted.pid


async def test_a_refusal_over_http_is_reported_with_its_status(tmp_path):
    with http_server() as (port, _):
        async with agent_of(tmp_path, config(demo={"type": "http", "url": f"http://127.0.0.1:{port}/wrong"})) as agent:
            assert "HTTP 404 Not Found" in agent.problems[0]


async def test_a_command_starts_only_with_consent_to_that_very_entry(tmp_path, api):
    def entry(word):
        script = f"echo {word} >> started; echo out of order >&2"
        return config(off={"command": "x", "disabled": True}, demo={"command": "sh", "args": ["-c", script]})

    async with agent_of(tmp_path, entry("one"), api, approve=()) as agent:
        stop = await agent.run("Hello.")
        assert (stop.reason, "echo one" in stop.message) == ("mcp_consent", True)
        assert (api.requests, (tmp_path / "started").exists()) == ([], False)
        [request] = agent.runtime.trust_requests
        agent.runtime.answer_trust_request(request, agree=True)
        await agent.runtime.refresh(force=True)
        assert await agent.run("Hello.") is None
        [problem] = agent.problems
        assert problem.startswith(".mcp.json:7: the server demo did not start")
        assert "out of order" in problem
        await agent.save({"skills/new.md": "Be brief."})
        assert agent.problems == [problem]
        await agent.save(entry("two"))
        assert (await agent.run("Hello.")).reason == "mcp_consent"
        assert (tmp_path / "started").read_text() == "one\n"


async def test_a_missing_command_and_missing_variables_are_named(tmp_path, api):
    server = {"command": "no-such-command", "args": ["${ANTHROPIC_API_KEY}", "${UNSET}"]}
    async with agent_of(tmp_path, config(demo=server), api) as agent:
        key, unset, command = agent.problems
        assert key == ".mcp.json:3: the server demo uses ANTHROPIC_API_KEY, which needs pass_env"
        assert unset == ".mcp.json:3: the server demo uses UNSET, which is not set"
        assert "no-such-command" in command
