"""Where two calls differ only late in a long script, `why` and `fix` show that part."""

import json

from tests.support.agents import write_files
from tests.support.api import call, results_in
from tests.support.fixing import edit, tool_names
from workbench import Debugger

TOOL = '''
from workbench import tool

@tool(read_only=True)
def run(script: str) -> str:
    """Run a script."""
    return "ok"
'''
RULE = "Always shrink the picture."


def model(request):
    if "propose_edit" in tool_names(request):
        return edit("prompts/system.md", RULE, "Keep the picture's size.")
    if results_in(request):
        return "Done."
    size = "tiny" if RULE in json.dumps(request.get("system")) else "full"
    return call("run", script="draw(frame)\n" * 30 + f"save(size={size})")


async def test_why_and_fix_show_the_part_of_a_script_that_changes(tmp_path, api):
    api.model = model
    write_files(tmp_path, {"prompts/system.md": f"You draw.\n{RULE}\n", "tools/run.py": TOOL})
    async with Debugger(tmp_path, save=tmp_path / "run.jsonl") as debugger:
        await debugger.send("A ball, please.")
        assert "save(size=full)" in (await debugger.why()).proven[0].instead
        fix = await debugger.fix(never="tool:run tiny")
    assert "save(size=tiny)" in fix.before.behaviour(bad=True, beside=fix.proven.side)
    assert "save(size=full)" in fix.proven.side.behaviour(bad=False, beside=fix.before)
