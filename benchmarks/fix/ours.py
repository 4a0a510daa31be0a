"""One whole `fix` in a world, through the SDK and the strict test server. The server counts the calls."""

# The test server has no annotations.
# mypy: disable-error-code="no-untyped-call, assignment"

import json
from pathlib import Path

from benchmarks.fix.world import BAD_RULE, FILES, MESSAGES, RaceResult, World
from tests.support.agents import write_files
from tests.support.api import Api, call, results_in
from tests.support.fixing import material_of, tool_names
from workbench import Debugger

TOOLS = '''
from workbench import tool

@tool(read_only=True)
def look_up():
    """Look the customer up."""
    return "Known."

@tool
def escalate():
    """Hand over to a person."""
'''


async def race(world: World, api: Api, folder: Path) -> RaceResult:
    """Each of the ten messages is a pinned test. The environment must point at `api`."""

    def model(body: dict[str, object]) -> object:
        if "propose_edit" in tool_names(body):
            texts = {each["file"]: each["text"] for each in material_of(body)["instructions"] if each["file"] in FILES}
            file = next((file for file, text in texts.items() if BAD_RULE in text), FILES[0])
            old, new = world.propose(texts[file])
            return call("propose_edit", file=file, old=old, new=new)
        if world.scenario.looks_up_first and not results_in(body):
            return call("look_up")
        escalates = world.escalates(json.dumps(body.get("system")), json.dumps(body["messages"]))
        return call("escalate") if escalates else "Here you are."

    tests = {
        f"evals/case-{number}.toml": f'messages = ["{message}"]\n[expect]\nnever = ["tool:escalate"]\n'
        for number, message in enumerate(MESSAGES)
    }
    settings = "concurrency = 1\n"  # so that a seed always gives the same run
    write_files(folder, world.files | tests | {"tools/desk.py": TOOLS, "workbench.toml": settings})
    api.model = model
    api.say(*([call("look_up")] if world.scenario.looks_up_first else []), call("escalate"))
    async with Debugger(folder) as debugger:
        await debugger.send(MESSAGES[0])
        api.requests.clear()
        api.raw_requests.clear()
        fix = await debugger.fix(never="tool:escalate", apply=True)
    after = {file: (folder / file).read_text() for file in FILES}
    diff = fix.proven.candidate.diff() if fix.proven else []
    lines = [line for line in diff if line.startswith(("+", "-")) and not line.startswith(("+++", "---"))]
    is_mended = world.scenario.text_can_help and BAD_RULE not in "".join(after.values())  # reworded or deleted
    return RaceResult(len(api.requests), after != world.files, is_mended, len(lines))
