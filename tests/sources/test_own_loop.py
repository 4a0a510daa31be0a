"""A skill's text is kept current however one of our tools returned it."""

import json

import pytest

from tests.support.api import call, results_in
from workbench.lab.evals.pinning import pin
from workbench.lab.evals.suite import run_tests
from workbench.lab.rerun import fork_to_rerun, stale_replies, starting_step
from workbench.lab.unattended import request_with
from workbench.sources.agents import sources_of_request
from workbench.sources.variants import FileEdit

SKILL, SCRIPT = "skills/refunds/SKILL.md", "skills/refunds/limit.py"
OLD = "---\ndescription: How to refund.\n---\nBe kind to people.\nPay at once, always.\nThen close the ticket.\n"
NEW = OLD.replace("Pay at once, always.", "Look the order up.")
READER = """
import runpy
from pathlib import Path
from workbench import tool

@tool(read_only=True)
def read(path: str, how: str):
    "Read a file."
    text = Path(path).read_text()
    if how == "numbered":
        return "\\n".join(f"{n:>3}: {line}" for n, line in enumerate(text.splitlines(), 1))
    if how == "run":
        return runpy.run_path(path)["LIMIT"]
    return {"list": text.splitlines(), "cut": text[:-12] + "..."}.get(how, text)
"""
FILES = {SKILL: OLD, SCRIPT: "LIMIT = 'ten euros'\n", "tools/reader.py": READER}


def stale(rig):
    return [reply.number for reply in stale_replies(rig.session, rig.history, rig.runner.policy)]


async def rerun(rig):
    fork_to_rerun(rig.session, rig.session.branch, starting_step(rig.session, rig.session.branch, rig.runner.policy))
    return await rig.run()


@pytest.mark.parametrize("how", ["numbered", "list", "cut"])
async def test_a_changed_layout_gets_the_new_text_and_a_pinned_test_sees_the_fault_return(api, shop, how):
    def model(body):
        results = results_in(body)
        if not results:
            return call("read", path=SKILL, how=how)
        return (
            call("get_order_status", order_id="ORD-1") if len(results) == 1 and "Look the" in str(results) else "Done."
        )

    rig, api.model = await shop(FILES), model
    await rig.ask()
    rig.reopen()
    await rig.save({SKILL: NEW})
    assert stale(rig) == [4]
    await rerun(rig)
    assert rig.lookups == ["ORD-1"] and "Pay at once" not in json.dumps(api.requests[-1])
    assert stale(rig) == []
    pin(rig.session.branch, rig.folder, "look")
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["passed"]
    await rig.save({SKILL: OLD})
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["failed"]


async def test_a_page_of_a_long_result_gets_the_new_text(api, shop):
    rig = await shop(FILES | {"workbench.toml": "read_result = true\n[tools.read]\nmax_result_chars = 45"})
    first = call("read", path=SKILL, how="plain")
    api.say(first, call("read_result", call_id=first["id"], offset=45))
    await rig.ask()
    await rig.save({SKILL: NEW})
    await rig.ask()
    assert "Look the order up" in results_in(api.requests[-1])[1]["content"]


async def test_a_sub_agent_that_read_its_callers_skill_is_asked_again(api, shop):
    rig = await shop(FILES | {"agents/clerk/prompts/system.md": "You read.", "agents/clerk/tools/reader.py": READER})
    api.say(call("clerk", task="Read."), call("read", path=str(rig.folder / SKILL), how="plain"))
    await rig.ask()
    await rig.save({SKILL: NEW})
    api.requests.clear()
    await rerun(rig)
    assert results_in(api.requests[0])[0]["content"] == NEW


async def test_a_saved_script_marks_its_reply_and_runs_again(api, shop):
    rig = await shop(FILES)
    api.say(call("read", path=SCRIPT, how="run"))
    await rig.ask()
    await rig.save({SCRIPT: "LIMIT = 'no euros at all'\n"})
    assert stale(rig) == [4]
    await rerun(rig)
    assert results_in(api.requests[-1])[0]["content"] == "no euros at all"


async def test_a_variant_reaches_the_prompt_and_a_load_and_writes_nothing(api, shop):
    rig = await shop(FILES)
    api.say(call("load_skill", name="refunds"))
    await rig.ask()
    await rig.save({SKILL: NEW})
    reply = rig.session.branch.numbered(4)
    variant = (FileEdit("prompts/system.md", "customers", "buyers"), FileEdit(SKILL, "Be kind to people.\n", ""))
    for recorded, line in ((True, "Pay at once, always."), (False, "Look the order up.")):
        body = request_with(rig.runtime, rig.session, reply, variant, recorded=recorded).data
        assert body["system"].startswith("You help buyers.")
        assert results_in(body)[0]["content"].startswith(f"{line}\nThen close the ticket.")
    assert (rig.folder / SKILL).read_text() == NEW


async def test_a_span_has_its_files_line_after_leading_blank_lines(api, shop):
    rig = await shop(FILES)
    (rig.folder / "prompts/system.md").write_text("\n\nYou help customers.\nBe brief.\n")
    (rig.folder / SKILL).write_text(f"\n{OLD}")
    api.say(call("load_skill", name="refunds"))
    await rig.ask()
    sources = sources_of_request(rig.session, rig.session.branch.history.steps)
    assert [(each.span.file, each.span.line) for each in sources] == [("prompts/system.md", 3), (SKILL, 3), (SKILL, 5)]
