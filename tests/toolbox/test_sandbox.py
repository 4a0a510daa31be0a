"""The sandbox: what it denies, and how its state follows a branch. Every file and socket here is the test's own."""

import base64
import json
import os
import shlex
import socket
import subprocess
import sys
import uuid
import venv
from contextlib import ExitStack, asynccontextmanager

import pytest

from tests.support.agents import SHOP, workbench, write_files
from tests.support.api import call
from tests.support.rig import Rig, until
from tests.toolbox.test_state import CART, rerun
from tests.tui.seat import seated
from workbench import Debugger, ToolError
from workbench.lab.rerun import stale_replies
from workbench.lab.unattended import current_policy
from workbench.loop.runner import Runner
from workbench.session.edits import fork
from workbench.session.steps import Fork
from workbench.session.tree import Session
from workbench.toolbox import folder_copy, sandbox_limits
from workbench.toolbox.bubblewrap import sandbox_obstacle
from workbench.toolbox.worker.shell import bash

# With WORKBENCH_REQUIRE_SANDBOX, as in CI, a machine without one fails these tests.
needs_sandbox = pytest.mark.skipif(
    bool(sandbox_obstacle()) and not os.environ.get("WORKBENCH_REQUIRE_SANDBOX"), reason=sandbox_obstacle()
)
SHELL = {"prompts/system.md": "Work.", "workbench.toml": 'builtin_tools = ["bash", "read", "write", "edit"]'}
SANDBOXED_CART = {"tools/cart.py": CART, "workbench.toml": "sandbox = true"}
SKILL = {
    "SKILL.md": "---\nname: shout\ndescription: Shout a file.\n---\nRun scripts/shout.py.",
    "scripts/shout.py": "open('out.txt', 'w').write(open('in.txt').read().upper())",
    "in.txt": "hello",
}


@asynccontextmanager
async def rig_of(folder, files):
    rig = Rig(folder, files)
    async with rig.runtime:
        await rig.runtime.refresh()
        assert rig.runtime.problems == []
        yield rig
    rig.session.close()


async def run(rig, api, tool, /, **arguments):
    api.say(call(tool, **arguments))
    assert await rig.ask() is None
    return rig.results[-1]


@needs_sandbox
async def test_it_has_no_file_or_variable_of_the_users(tmp_path, api, monkeypatch):
    monkeypatch.setenv("SHOP_COLOUR", "from-the-shell")
    folder = tmp_path / "agent"
    write_files(tmp_path, {"outside.txt": "private"})
    hidden = {"config/real": "COLOUR=from-the-file", ".workbench/note": "x", "sub/.env.local": "A=b", ".git/config": ""}
    write_files(folder, hidden)
    (folder / ".env").symlink_to("config/real")
    (folder / "link").symlink_to(tmp_path / "outside.txt")
    async with rig_of(folder, SHELL) as rig:
        assert (await run(rig, api, "read", path="prompts/system.md")).text == "Work."
        for path in [*hidden, ".env", "link", "../outside.txt"]:
            assert (folder / path).exists()
            assert "No such file" in (await run(rig, api, "read", path=path)).text
        variables = (await run(rig, api, "bash", command="env; cat /proc/*/environ; true")).text
        assert "HOME=/tmp" in variables
        assert [word for word in ("COLOUR", "ANTHROPIC") if word in variables] == []

        made = await run(rig, api, "bash", command="echo x > made; echo x > ../outside.txt; ln -s ../outside.txt new")
        assert [file.path for file in made.files] == ["made"]
        assert not (folder / "made").exists()
        assert (tmp_path / "outside.txt").read_text() == "private"


@needs_sandbox
async def test_it_cannot_change_its_python(tmp_path, api):
    from tests.toolbox.test_interpreter import environment_with_its_own_rich

    environment_with_its_own_rich(tmp_path / ".venv")
    async with rig_of(tmp_path, SHELL) as rig:
        assert (await run(rig, api, "bash", command="python -c 'import rich; print(rich.VERSION)'")).text == "13\n"
        assert "Read-only file system" in (await run(rig, api, "write", path=".venv/lib/x", content="")).text


@needs_sandbox
async def test_it_reaches_no_socket(tmp_path, api, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    places = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "in-the-folder"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, f"\0{uuid.uuid4()}"),
    ]
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.socket(family, kind)) for family, kind, _ in places]
        for server, (_, _, address) in zip(servers, places, strict=True):
            server.bind(address)
            server.setblocking(False)
        servers[0].listen()
        async with rig_of(tmp_path, SHELL) as rig:
            for server in servers:
                receive = server.accept if server is servers[0] else lambda server=server: server.recv(1)
                code = f"import socket; s = socket.socket({server.family:d}, {server.type:d}); print('made')\n"
                code += f"s.connect({server.getsockname()!r}); s.send(b'x')"
                assert "made" in (await run(rig, api, "bash", command=f"python -c {shlex.quote(code)}")).text
                with pytest.raises(BlockingIOError):
                    receive()
                with socket.socket(server.family, server.type) as control:  # from outside, it can be reached
                    control.connect(server.getsockname())
                    control.send(b"x")
                    received = receive()
                if server is servers[0]:
                    received[0].close()


@needs_sandbox
async def test_a_fork_a_resume_and_a_sample_each_have_their_own_state(tmp_path, api):
    async with rig_of(tmp_path, SANDBOXED_CART) as rig:
        await run(rig, api, "add", item="tea")
        after_tea = rig.session.branch.tip
        await run(rig, api, "add", item="milk")
        rig.reopen()
        resumed = await run(rig, api, "items")
        assert (resumed.text, resumed.state_notes) == ('["tea", "milk"]', ())
        fork(rig.session, rig.session.branch, after_tea, Fork())
        assert (await run(rig, api, "items")).text == '["tea"]'
        assert (await run(rig, api, "hang")).is_error
        assert (await run(rig, api, "items")).text == '["tea"]'

        session = Session()
        sample = Runner(session, rig.runtime, session.branch, policy=current_policy(rig.runtime))
        api.say(call("add", item="jam"))
        sample.send("Go.")
        assert await sample.run() is None
        assert (await run(rig, api, "items")).text == '["tea"]'
        api.say(call("items"))
        sample.send("Go on.")
        await sample.run()
        assert session.branch.history.invocations[-1].result.text == '["jam"]'
    assert not (tmp_path / "imports.txt").exists()  # even listing the tools was confined


@needs_sandbox
async def test_a_rerun_that_drops_a_write_does_not_get_the_read_that_saw_it(tmp_path, api):
    check = {"checks.py": "from tools.cart import CART\ndef cart(run): return CART"}
    async with rig_of(tmp_path, SANDBOXED_CART | check) as rig:
        api.say(call("add", item="tea"), call("items"))
        await rig.ask()
        api.say(call("add", item="tea"), call("items"))
        await rerun(rig)
        assert [result.origin for result in rig.results] == ["recorded", "recorded"]
        assert (await rig.runner.call_function("checks.py", "cart", {})).text == '["tea"]'
        api.say(call("items"))
        await rerun(rig)
        assert rig.results[0].text == "[]"


@needs_sandbox
async def test_the_next_run_skips_the_import_and_finds_nothing_of_the_last(tmp_path, api):
    code = "import uuid\nfrom workbench import tool\nID = uuid.uuid4().hex\n@tool\ndef import_id(): return ID"
    files = {"tools/t.py": code, "a.txt": "old", "workbench.toml": f"sandbox = true\n{SHELL['workbench.toml']}"}
    look = "cat a.txt; ls -A . /tmp /dev/shm; grep -lx sleep /proc/*/comm; true"
    async with rig_of(tmp_path, files) as rig:
        seen = []
        for _ in range(2):
            rig.session.close()
            rig.session = Session()
            seen.append([(await run(rig, api, "import_id")).text, (await run(rig, api, "bash", command=look)).text])
            litter = "echo new > a.txt; mkdir -p d/e; chmod 0 d; touch /tmp/x /dev/shm/y; setsid sleep 99 &"
            assert not (await run(rig, api, "bash", command=litter)).is_error
            assert "/comm" in (await run(rig, api, "bash", command=f"sleep 0.05; {look}")).text
        assert seen[0] == seen[1]


@needs_sandbox
async def test_a_write_that_times_out_is_undone_and_one_that_differs_when_redone_is_named(tmp_path, api):
    async with rig_of(
        tmp_path, SHELL | {"workbench.toml": SHELL["workbench.toml"] + "\ntools.bash.timeout = 1"}
    ) as rig:
        await run(rig, api, "bash", command="date +%N | tee kept")
        assert "undone" in (await run(rig, api, "bash", command="touch half; sleep 100")).text
        listing = await run(rig, api, "bash", command="ls")
        assert "kept" in listing.text and "half" not in listing.text
        assert "tee kept" in listing.state_notes[0]


@needs_sandbox
async def test_a_saved_script_marks_its_steps_and_a_rerun_runs_it(tmp_path, api):
    steps = call("bash", command="python scripts/shout.py"), call("read", path="out.txt")
    async with rig_of(tmp_path, SKILL) as rig:
        api.say(*steps)
        await rig.ask()
        assert stale_replies(rig.session, rig.history, rig.runner.policy) == []
        await rig.save({"scripts/shout.py": SKILL["scripts/shout.py"].replace("upper", "title")})
        assert stale_replies(rig.session, rig.history, rig.runner.policy)
        api.say(call("bash", command="python scripts/shout.py"), call("read", path="out.txt"))
        await rerun(rig)
        assert rig.results[-1].text == "Hello"
        assert stale_replies(rig.session, rig.history, rig.runner.policy) == []


@needs_sandbox
async def test_the_screen_marks_a_scripts_steps_when_it_is_saved(tmp_path, api):
    api.say(call("bash", command="python scripts/shout.py"), "Shouted.")
    async with seated(write_files(tmp_path, SKILL)) as seat:
        await seat.press("G", "o", "enter")
        await seat.rest("Shouted.")
        assert "stale" not in seat.text()
        write_files(tmp_path, {"scripts/shout.py": "print('new')"})
        await seat.see("stale")


@needs_sandbox
async def test_changed_files_are_shown_and_saved_by_key_and_command(tmp_path, api):
    folder = write_files(tmp_path / "agent", SHELL | {"a.txt": "one\r\ntwo\r\n"})
    api.say(call("edit", path="a.txt", old="one\ntwo", new="one\nthree"), "Edited it.")
    async with Debugger(folder, save=tmp_path / "run.jsonl") as debugger:
        await debugger.send("Go.")
    async with seated(folder, tmp_path / "run.jsonl") as seat:
        await seat.rest("Edited it.")
        await seat.press("escape", "up")
        await seat.see("+three", "1 file: a.txt")
        await seat.press("S")
        await seat.answer("a.txt 12 bytes")
        await seat.fill("Save 1 file", str(tmp_path / "by-key"), "enter")
        await seat.until((tmp_path / "by-key/a.txt").exists)
    assert "changed a.txt" in workbench(folder, "replay", "../run.jsonl").stdout
    workbench(folder, "files", "../run.jsonl", "--output", "../out")
    assert (tmp_path / "out/a.txt").read_bytes() == (tmp_path / "by-key/a.txt").read_bytes() == b"one\r\nthree\r\n"
    assert "already exists" in workbench(folder, "files", "../run.jsonl", "--output", ".", status=2).stderr
    hostile = (tmp_path / "run.jsonl").read_text().replace('"path":"a.txt","change"', '"path":"../b.txt","change"')
    (tmp_path / "hostile.jsonl").write_text(hostile)
    assert "outside" in workbench(folder, "files", "../hostile.jsonl", "--output", "new", status=2).stderr


@needs_sandbox
async def test_rewriting_a_long_file_of_repeated_lines_does_not_time_out_on_its_diff(tmp_path, api):
    rows = "".join(f"{number % 1000}\n" for number in range(150_000))
    async with rig_of(tmp_path, SHELL | {"rows.txt": rows}) as rig:
        (changed,) = (await run(rig, api, "bash", command="shuf rows.txt -o rows.txt")).files
        assert changed.diff.startswith("@@") and changed.diff.count("\n") < 10_000


@needs_sandbox
async def test_a_folder_that_is_too_large_is_not_copied(tmp_path, api, monkeypatch):
    monkeypatch.setattr(folder_copy, "MAX_COPY_BYTES", 1_000_000)
    async with rig_of(tmp_path, SHELL | {"data/big.txt": "x" * 1_000_001}) as rig:
        api.say(call("bash", command="true"))
        assert (await rig.ask()).reason == "unrecoverable"
        assert "Move data out of it" in json.loads(rig.results[0].text)["message"]


async def test_without_bubblewrap_even_a_read_asks_first(tmp_path, api, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    rig = Rig(tmp_path, SHOP | {"workbench.toml": "sandbox = true"})
    async with rig.runtime:
        rig.runtime.approve(["sandbox:off"])
        api.say(call("get_order_status", order_id="ORD-1"))
        stop = await rig.ask()
        assert (stop.reason, rig.lookups) == ("approval", [])
        assert "outside the sandbox" in stop.message and "bubblewrap" in stop.message
        assert "bubblewrap" in rig.runtime.problems[0].message
    rig.session.close()


async def test_without_bubblewrap_approving_all_neither_imports_nor_runs_anything(tmp_path, api, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    rig = Rig(tmp_path, SANDBOXED_CART, approve=["all"])
    async with rig.runtime:
        stop = await rig.ask()
        assert (stop.reason, "bubblewrap" in stop.message, api.requests) == ("trust", True, [])
        assert not (tmp_path / "imports.txt").exists()

        rig.runtime.answer_trust_request(rig.runtime.trust_requests[0], agree=True)
        api.say(call("add", item="tea"), call("items"))
        assert (await rig.run()).reason == "approval"
        rig.runtime.approve(["all", "add"])
        assert (await rig.run()).message.startswith("items would run outside the sandbox")
        rig.runtime.approve(["all", "sandbox:off"])
        assert await rig.run() is None
        assert rig.results[-1].text == '["tea"]'
    rig.session.close()


@needs_sandbox
async def test_a_sub_agent_is_confined_like_its_caller_unless_it_says_otherwise(tmp_path):
    files = {"prompts/system.md": "Work.", "workbench.toml": "sandbox = true"}
    for name in ("heir", "free"):
        files |= {f"agents/{name}/prompts/system.md": "Shop.", f"agents/{name}/tools/cart.py": CART}
    async with rig_of(tmp_path, files | {"agents/free/workbench.toml": "sandbox = false"}) as rig:
        assert [rig.runtime.specs[name].tools_by_name["add"].sandbox for name in ("heir", "free")] == [True, False]
        assert [path.parent.name for path in tmp_path.rglob("imports.txt")] == ["free"]


@needs_sandbox
@pytest.mark.parametrize("masks", [True, False])
async def test_a_script_finds_no_secret_in_the_folder_and_its_files_stay_valid(tmp_path, api, monkeypatch, masks):
    key = f"key-{uuid.uuid4()}"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    secrets = {
        "notes.md": ("The token is {}.", "n0t3s-t0k3n"),
        "run.sh": ("curl -u {} https://example.com", "ghp_" + "a1" * 18),
        "db.py": ('URL = "postgres://ada:{}@db/shop"', "opensesame"),
        "gcp.json": ('{{"k": "-----BEGIN PRIVATE KEY-----\\n{}\\n-----END PRIVATE KEY-----\\n"}}', "MIIE" * 16),
        "credentials.json": ('{{"client_secret": "{}", "pin_password": 80417733}}', "GOCSPX-q8w7e6"),
        "config/prod.yaml": ("password: {}", "hunter22"),
        "secrets/stripe": ("{}\n", "plainlongword"),
    }
    kept = {"users.json": '{"name": "bookshop", "password": "letmein1"}'}
    files = {path: form.format(secret) for path, (form, secret) in secrets.items()} | kept
    files |= {".env": "CRM_TOKEN=n0t3s-t0k3n\nDB_PASSWORD=bookshop", "key.md": key, "id_ed25519": "x", "a.p12": "x"}
    files["workbench.toml"] = f"{SHELL['workbench.toml']}\nmask_secrets = {json.dumps(masks)}"
    async with rig_of(tmp_path, SHELL | files) as rig:
        command = f"for f in {' '.join(files)}; do test -f $f && echo $f $(base64 -w0 $f); done"
        lines = (await run(rig, api, "bash", command=command)).text.splitlines()
    seen = {path: base64.b64decode(data).decode() for path, data in map(str.split, lines)}
    assert files.keys() - seen.keys() == {".env", "id_ed25519", "a.p12"}
    assert (seen["key.md"], seen["users.json"]) == ("x" * len(key), kept["users.json"])
    assert [path for path, (_, secret) in secrets.items() if secret in seen[path]] == ([] if masks else [*secrets])
    assert json.loads(seen["credentials.json"])["pin_password"] == (11111111 if masks else 80417733)
    assert json.loads(seen["gcp.json"]).keys() == {"k"}


@needs_sandbox
async def test_too_much_memory_in_all_or_too_many_processes_end_the_call_and_not_the_run(tmp_path, api, monkeypatch):
    monkeypatch.setattr(sandbox_limits, "CHECK_SECONDS", 0.02)
    monkeypatch.setattr(sandbox_limits, "MAX_PROCESSES", 20)
    settings = f"sandbox = true\nsandbox_memory = 150\n{SHELL['workbench.toml']}"
    async with rig_of(tmp_path, SANDBOXED_CART | {"workbench.toml": settings}) as rig:
        await run(rig, api, "add", item="tea")
        hold = "python -c 'import time; held = b\"x\" * 60_000_000; time.sleep(50)'"
        assert "more than 150 MB" in (await run(rig, api, "bash", command=f"{hold} & {hold} & {hold}")).text
        many = "for n in $(seq 30); do sleep 50 & done; wait"
        assert "more than 20 processes" in (await run(rig, api, "bash", command=many)).text
        assert (await run(rig, api, "items")).text == '["tea"]'


@needs_sandbox
async def test_what_a_call_leaves_spinning_is_ended(tmp_path, api, monkeypatch):
    monkeypatch.setattr(sandbox_limits, "CHECK_SECONDS", 0.02)
    monkeypatch.setattr(sandbox_limits, "MAX_BACKGROUND_SECONDS", 0.05)
    name = uuid.uuid4().hex

    def is_spinning():
        return subprocess.run(["pgrep", "-f", name], capture_output=True).returncode == 0

    async with rig_of(tmp_path, SHELL) as rig:
        result = await run(rig, api, "bash", command=f"setsid yes {name} >/dev/null & sleep 0.2; kill -0 $!")
        assert not result.is_error
        await until(lambda: not is_spinning())


@needs_sandbox
@pytest.mark.parametrize("path", ["reference.md", "assets/letter.html"])
async def test_a_saved_reference_is_read_anew_in_the_same_conversation(tmp_path, api, path):
    async with rig_of(tmp_path, SKILL | {path: "Old."}) as rig:
        await run(rig, api, "write", path="kept", content="Kept.")
        await rig.save({path: "New."})
        assert (await run(rig, api, "bash", command=f"cat {path} kept")).text == "New.Kept."


def test_python_in_a_command_is_the_tools_python_whatever_its_name(tmp_path, monkeypatch):
    python = tmp_path / "python3.99"
    python.write_text("#!/bin/sh\necho ours")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    assert bash("python; env python3") == "ours\nours\n"


@needs_sandbox
async def test_a_script_that_lacks_a_package_says_so_and_a_rerun_finds_it_installed(tmp_path, api):
    script = call("bash", command="cd scripts\npython draw.py")
    files = SKILL | {"scripts/draw.py": "import paints; print(paints.RED)", "requirements.txt": "paints"}
    api.say(script, "It failed.")
    async with seated(write_files(tmp_path, files)) as seat:
        await seat.press("G", "o", "enter")
        await seat.rest("It failed.", "a package is missing (see step 3)", "No module named 'paints'")
        assert f"-r {tmp_path}/requirements.txt`" in json.loads(seat.session.path()[-2].text)["suggestion"]
        await seat.press("escape", "up")
        await seat.see("command:", "message:")
        assert "\\n" not in seat.text()

        venv.create(tmp_path / ".venv", symlinks=True)
        next(tmp_path.glob(".venv/lib/*/site-packages")).joinpath("paints.py").write_text("RED = 'crimson'")
        api.say(script, "Drawn.")
        await seat.press("r")
        await seat.rest("Drawn.", "crimson")


def test_a_module_of_the_folders_own_is_not_taken_for_a_package(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"helpers/pack.py": "import helpers.check", "helpers/check.py": ""}))
    with pytest.raises(ToolError, match="No module named 'helpers'") as failure:
        bash("python helpers/pack.py")
    assert failure.value.code == "command_failed"


@needs_sandbox
async def test_a_script_opens_the_attached_files_of_its_own_run(tmp_path, api):
    settings = SHELL["workbench.toml"] + "\nsandbox = true"  # with tools to import, sandboxes are reused
    folder = write_files(tmp_path / "agent", {"tools/cart.py": CART, "workbench.toml": settings})
    pdf, table = tmp_path / "bill.pdf", tmp_path / "my table.csv"
    pdf.write_bytes(b"%PDF-1.4\xff")
    table.write_text("a,b")
    look = call("bash", command="cat kept; wc -c attachments/* 2>/dev/null; true")

    async with Debugger(folder) as debugger:

        async def seen(*files, first=()):
            api.say(*first, look, "Seen.")
            await debugger.send("Look.", files=files)
            return " ".join(debugger.session.branch.history.invocations[-1].result.text.split())

        assert await seen(pdf, first=[call("write", path="kept", content="kept ")]) == "kept 9 attachments/bill.pdf"
        assert await seen(table) == "kept 9 attachments/bill.pdf 3 attachments/my table.csv 12 total"
        assert debugger.session.branch.history.invocations[-1].result.files == ()
        debugger.open_session(Session())
        assert "attachments" not in await seen()
    assert not (folder / "attachments").exists()
