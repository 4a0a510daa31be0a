"""How to start each program of the races against the fake API, with telemetry and update checks off."""

import json
from collections.abc import Iterable
from contextlib import suppress

from benchmarks.install import ROOT
from benchmarks.rig import MODEL, Home
from benchmarks.terminal import Terminal
from benchmarks.texts import LAST_MARK, chat

_STAMP = "2026-01-01T00:00:00+00:00"
_SESSION = "abcd1234-0000-4000-8000-000000000001"
_VIBE_SETTINGS = """
active_model = "{model}"
enable_telemetry = false
enable_otel = false
enable_update_checks = false
enable_auto_update = false
enable_connectors = false
enable_notifications = false
vibe_base_url = "{url}"
console_base_url = "{url}"
vibe_code_sessions_base_url = "{url}"
[experiments]
enable = false
api_host = "{url}"
[session_logging]
generate_titles = false
[[providers]]
name = "fake"
api_base = "{url}"
api_key_env_var = "FAKE_KEY"
api_style = "anthropic"
[[models]]
name = "{model}"
alias = "{model}"
provider = "fake"
auto_compact_threshold = 100000000
"""


def _lines(rows: Iterable[object]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbench(home: Home, messages: int) -> Terminal:
    if not messages:
        return home.start(home.rig.workbench)
    home.write("long.json", json.dumps([{"role": role, "content": text} for role, text in chat(messages)]))
    home.run("resume", "long.json", LAST_MARK, "--save", "long.jsonl")
    return home.start(home.rig.workbench, "long.jsonl")


def pi(home: Home, messages: int) -> Terminal:
    models = [{"id": MODEL, "contextWindow": 100_000_000}]
    provider = {"baseUrl": home.rig.url, "api": "anthropic-messages", "apiKey": "dummy", "models": models}
    settings = {"enableInstallTelemetry": False, "lastChangelogVersion": "1.11.0", "compaction": {"enabled": False}}
    home.write(home.path / ".pi/agent/models.json", json.dumps({"providers": {"fake": provider}}))
    home.write(home.path / ".pi/agent/settings.json", json.dumps(settings))
    session_options = []
    if messages:
        session_options = ["--session", str(home.write(home.path / "long.jsonl", _pi_session(home, messages)))]
    return home.start(
        ROOT / "pi/node_modules/node/bin/node",
        ROOT / "pi/node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js",
        *("--offline", "--provider", "fake", "--model", MODEL),
        *session_options,
        PI_OFFLINE="1",
        PI_TELEMETRY="0",
        PI_SKIP_VERSION_CHECK="1",
        NODE_COMPILE_CACHE=str(ROOT / "node-cache"),  # warm, as for a returning user
    )


def _pi_session(home: Home, messages: int) -> str:
    zero = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
    usage = {**zero, "totalTokens": 0, "cost": zero | {"total": 0}}
    reply_fields = {
        "api": "anthropic-messages",
        "provider": "fake",
        "model": MODEL,
        "stopReason": "stop",
        "usage": usage,
    }
    rows: list[object] = [
        {"type": "session", "version": 3, "id": _SESSION, "timestamp": _STAMP, "cwd": str(home.agent)}
    ]
    for n, (role, text) in enumerate(chat(messages)):
        message = {"role": role, "content": [{"type": "text", "text": text}], "timestamp": 1767225600000}
        if role == "assistant":
            message |= reply_fields
        place = {"id": f"{n + 1:08x}", "parentId": f"{n:08x}" if n else None}
        rows.append({"type": "message", **place, "timestamp": _STAMP, "message": message})
    return _lines(rows)


def vibe(home: Home, messages: int) -> Terminal:
    def start(*arguments: str) -> Terminal:
        return home.start(
            ROOT / "vibe/bin/vibe", "--trust", *arguments, FAKE_KEY="dummy", VIBE_TEST_DISABLE_KEYRING="1"
        )

    home.write(home.path / ".vibe/config.toml", _VIBE_SETTINGS.format(model=MODEL, url=home.rig.url))
    if not messages:
        return start()
    about = {
        "session_id": _SESSION,
        "start_time": _STAMP,
        "end_time": _STAMP,
        "git_commit": None,
        "git_branch": None,
        "environment": {"working_directory": str(home.agent)},
        "username": "someone",
        "total_messages": messages,
    }
    rows = ({"role": role, "content": text, "message_id": f"m{n}"} for n, (role, text) in enumerate(chat(messages)))
    folder = home.path / ".vibe/logs/session/session_20260101_000000_abcd1234"
    home.write(folder / "meta.json", json.dumps(about))
    home.write(folder / "messages.jsonl", _lines(rows))
    with start("--resume", _SESSION) as untimed, suppress(OSError):  # a session that it has opened before is fairer
        untimed.ready(LAST_MARK)
        for pause in (0.2, 0.2, 3):
            untimed.send("\x03")
            untimed.pass_time(pause)
    return start("--resume", _SESSION)
