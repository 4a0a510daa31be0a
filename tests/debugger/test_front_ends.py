"""The commands and the screen decide nothing themselves, so a key and its command give one result."""

import ast
import json
import re
from pathlib import Path

import pytest

import workbench as package
from tests.support.agents import REFUND_SKILL, SHOP, workbench, write_files
from tests.support.api import call, results_in
from tests.tui.seat import seated
from workbench import Debugger
from workbench.session.steps import Fork, Reply, Result, User

SOURCE = Path(package.__file__).parent
# All that a front end may ask of a session. Whatever changes one goes through the Debugger.
READS = {"branch", "branches", "branch_of", "call_of", "external", "file", "head", "path", "problems", "read_only"}
READS |= {"has_inferred_error", "setups", "steps", "title", "trunk_label", "unsaved", "writes"}
VALUE_TYPES = {"workbench.agent.folder": {"Agent"}, "workbench.agent.trust": {"TrustRequest"}}


def front_end_nodes():
    for file in [*SOURCE.glob("cli/**/*.py"), *SOURCE.glob("tui/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            yield f"{file.relative_to(SOURCE)}:{getattr(node, 'lineno', 0)}", node


def test_front_ends_change_no_session_and_reach_past_no_debugger():
    checked, found = 0, []
    for place, node in front_end_nodes():
        if isinstance(node, ast.ImportFrom) and node.module in VALUE_TYPES:
            found += [f"{place} {each.name}" for each in node.names if each.name not in VALUE_TYPES[node.module]]
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            checked += owner == "session"
            changes_session = owner == "session" and (node.attr not in READS or isinstance(node.ctx, ast.Store))
            if changes_session or (owner == "debugger" and node.attr.startswith("_")):
                found.append(f"{place} {ast.unparse(node)}")
    assert checked > 20 and found == []


def model(body):
    """Loads the skill, looks the order up unless the skill forbids that, and repeats the last result."""
    results = results_in(body)
    if not results:
        return call("load_skill", name="refunds")
    if len(results) == 1 and "Never look" not in results[0]["content"]:
        return call("get_order_status", order_id="ORD-1")
    return f"I saw: {results[-1]['content']}"


def steps_of(file):
    """Every branch of a session, without the ids and times that differ from run to run."""

    def described(step):
        if isinstance(step, Fork):
            return step.label, step.tools, step.model, step.resend
        calls = [(each.name, each.input) for each in step.calls] if isinstance(step, Reply) else []
        return type(step).__name__, step.origin, step.text, calls, getattr(step, "is_error", None)

    branches = Debugger(file).session.branches
    kinds = Fork | User | Reply | Result
    return sorted(str([described(step) for step in each.path() if isinstance(step, kinds)]) for each in branches)


def requests_of(api):
    sent = sorted(re.sub(r"toolu_\w+", "ID", json.dumps(body)) for body in api.requests)
    api.requests.clear()
    return sent


async def edit_and_continue(seat):
    await seat.press("up", "e")
    await seat.fill("Edit the result", "found")
    await seat.rest("edited")
    await seat.press("c")
    await seat.rest("I saw: found")


async def inject_fault(seat):
    await seat.press("up", "f")
    await seat.answer("Make get_order_status", "1")
    await seat.rest("edited")


async def rewind(seat):
    await seat.press("up", "up", "g")
    await seat.rest("from step 4")


async def rerun(seat):
    await seat.press("r")
    await seat.rest("I saw: Never look.")


async def sample(seat):
    await seat.press("s")
    await seat.fill("runs of each", "2", "enter")
    await seat.until(lambda: len(seat.session.branches) == 5 and not seat.debugger.busy)


async def pin(seat):
    await seat.press("T")
    await seat.fill("Keep as a test", "kept", "enter")
    await seat.see("1 failed")


OPERATIONS = {
    edit_and_continue: [("edit run.jsonl --step 5 --result found", 0), ("resume run.jsonl", 0)],
    inject_fault: [("edit run.jsonl --step 5 --fault timeout", 0)],
    rewind: [("fork run.jsonl --after 4", 0)],
    rerun: [("rerun run.jsonl", 0)],
    sample: [("rerun run.jsonl --samples 2", 0)],
    pin: [("pin run.jsonl kept", 0), ("test kept", 1)],
}


@pytest.mark.parametrize("keys", OPERATIONS, ids=lambda keys: keys.__name__)
async def test_a_key_and_its_command_give_one_result(api, tmp_path, keys):
    api.model = model
    by_key, by_command = (write_files(tmp_path / name, SHOP) for name in ("key", "command"))
    for folder in (by_key, by_command):
        async with Debugger(folder, save=folder / "run.jsonl") as debugger:
            await debugger.send("Where is ORD-1?")
        if keys in (rerun, sample, pin):
            write_files(folder, {"skills/refunds/SKILL.md": re.sub("On an error.*", "Never look.", REFUND_SKILL)})
    api.requests.clear()

    async with seated(by_key, by_key / "run.jsonl") as seat:
        await seat.rest("I saw")
        await seat.press("escape")
        await keys(seat)
    sent_by_key = requests_of(api)
    for command, status in OPERATIONS[keys]:
        workbench(by_command, *command.split(), status=status)

    assert sent_by_key == requests_of(api)
    assert steps_of(by_key / "run.jsonl") == steps_of(by_command / "run.jsonl")
    tests = [[file.read_text() for file in folder.glob("evals/*")] for folder in (by_key, by_command)]
    assert tests[0] == tests[1]
    assert tests[0] or len(steps_of(by_key / "run.jsonl")) > 1
