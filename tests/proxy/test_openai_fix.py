"""An OpenAI program's prompt is fixed with no Anthropic key: its own model proposes the edit."""

import pytest

from tests.lab.test_fix import assert_test_guards_the_edit
from tests.proxy.rig import Rig
from tests.proxy.test_openai import PROMPT, program, server  # noqa: F401 (`server` is a fixture)
from tests.support.agents import write_files
from tests.support.fixing import edit
from workbench import Debugger


@pytest.mark.parametrize("style", ["chat", "responses"])
async def test_the_prompts_file_is_fixed(server, tmp_path, style):  # noqa: F811
    def model(body):
        if "propose_edit" in str(body["tools"]):
            return edit("Refund at once.", "Ask first.", "prompt.txt")
        return usual(body) if "Refund" in str(body) else "May I?"

    write_files(tmp_path, {"prompt.txt": PROMPT})
    usual, server.model = server.model, model
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await program(rig, style)
    async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
        await assert_test_guards_the_edit(debugger, await debugger.fix(never="tool:look", apply=True), "prompt.txt")
