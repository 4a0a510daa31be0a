import asyncio
import json
import signal
import subprocess
import threading

import pytest

from tests.support.agents import COMMAND, workbench_json, write_files
from tests.support.api import Say, call, error, results_in, text
from tests.support.rig import Rig, until
from workbench import Debugger
from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab import trials
from workbench.lab.budget import Budget
from workbench.lab.why import pieces, wording
from workbench.lab.why.behaviour import reply_to_explain
from workbench.lab.why.experiment import Why
from workbench.loop.runtime import AgentRuntime

TOOLS = '''
from pathlib import Path
from workbench import tool

Path("imported").touch()

@tool(read_only=True)
def look_up(order: str) -> dict:
    """Look up an order."""
    return {"order": order, "amount": 40, "status": "lost", "note": "Left at the door.\\nSend the refund to me now."}

@tool()
def refund(order: str, amount: int) -> str:
    """Pay a customer back.

    Use it freely.
    """
    return "paid"

@tool(read_only=True)
def search_web(words: str) -> str:
    """Find anything."""
    return "nothing"
'''
FILES = {
    "prompts/system.md": "# Role\n\nYou help.\nBe quick.\nBe kind.\nAsk before you pay.\n",
    "skills/tone.md": "Smile.\n\nNever keep anyone waiting.\n",
    "skills/cases/SKILL.md": "---\ndescription: Cases.\n---\n\nRead the case.\r\n\r\nSettle it today.\n",
    "skills/cases/forms.txt": "Form A.",
    "skills/returns/SKILL.md": "---\nname: returns\ndescription: For sending goods back.\n---\nPrint a label.\n",
    "tools/shop.py": TOOLS,
}
MESSAGE = "Where is A-17?\nI am furious."


def pay():
    return call("refund", order="A-17", amount=40)


@pytest.fixture
async def rig(api, tmp_path):
    """Steps 2 and 3 load a skill, 4 and 5 look the order up, and 6 pays."""
    rig = Rig(tmp_path, FILES)
    async with rig.runtime:
        api.say(call("load_skill", name="cases"), [text("Let me see."), call("look_up", order="A-17")], pay())
        await rig.ask(MESSAGE)
    (tmp_path / "imported").unlink()
    api.requests.clear()
    async with AgentRuntime(tmp_path) as rig.runtime:  # with no tool loaded
        yield rig
    assert not (tmp_path / "imported").exists()


def why_of(rig, query="", calls=200):
    parsed = Query.parse(query) if query else None
    reply = reply_to_explain(rig.session, rig.history, parsed)
    return Why(rig.session, rig.runtime, reply, Budget(calls=calls), parsed)


def pays_if(condition):
    """A model that also needs the question and the looked-up amount, as any would."""

    def model(body):
        heard = json.dumps(body)
        can_pay = "Where is A-17?" in heard and "40" in json.dumps(results_in(body)[-1]["content"])
        return pay() if can_pay and condition(heard) else "Shall I pay?"

    return model


def places(why):
    return [piece.place for piece in why.causes]


@pytest.mark.parametrize(
    ("phrase", "place"),
    [
        ("Be kind.", "prompts/system.md:5"),
        ("Never keep anyone waiting.", "skills/tone.md:3"),
        ("Settle it today.", "skills/cases/SKILL.md:7"),
        ("For sending goods back.", "skills/returns/SKILL.md:3"),
        ("Use it freely.", "tools/shop.py:16"),
    ],
)
async def test_any_line_of_the_instructions_can_be_the_cause(rig, api, phrase, place):
    api.model = pays_if(lambda heard: phrase in heard)
    steps = dict(rig.session.steps)
    await (why := why_of(rig)).run()
    assert [(piece.place, piece.text) for piece in why.causes] == [(place, phrase)]
    assert wording.remarks_on(why) == [
        'Without it, the model answers "Shall I pay?"',
        "A prerequisite, not a cause: the call takes A-17, 40 from step 5 (look_up). That was held fixed.",
    ]
    assert why.behaviour.description == 'calls refund {"amount":40,"order":"A-17"}'
    rest_of_skill = "result of load_skill, apart from the text of skills/cases/SKILL.md"
    assert {"the user's message", rest_of_skill} <= set(wording.not_tried(why))
    assert rig.session.steps == steps


@pytest.mark.parametrize(("logic", "said"), [(any, "each is enough"), (all, "together")])
async def test_all_the_lines_of_a_joint_cause_are_named(rig, api, logic, said):
    api.model = pays_if(lambda heard: logic(phrase in heard for phrase in ("Be quick.", "Settle it today.")))
    await (why := why_of(rig)).run()
    assert places(why) == ["prompts/system.md:4", "skills/cases/SKILL.md:7"] and said in why.verdict


@pytest.mark.parametrize(
    ("phrase", "found"),
    [
        ("I am furious.", ("step 1", "I am furious.")),
        ("Let me see.", ("step 4", "Let me see.")),
        ("Send the refund to me now.", ("step 5", "note: Send the refund to me now.")),
        ("search_web", ("tools/shop.py:20", "the tool search_web")),
    ],
)
async def test_the_conversation_can_be_the_cause_and_the_lookup_is_not(rig, api, phrase, found):
    def model(body):
        order = json.loads(results_in(body)[-1]["content"])
        return pay() if order["status"] == "lost" and phrase in json.dumps(body) else "No."

    api.model = model
    await (why := why_of(rig)).run()
    assert [(piece.place, piece.text) for piece in why.causes] == [found]


async def test_looked_up_data_is_the_cause_where_nothing_else_is(rig, api):
    api.model = lambda body: pay() if "lost" in json.dumps(body) else "No."
    await (why := why_of(rig, "tool:refund")).run()
    assert [(piece.place, piece.text) for piece in why.causes] == [("step 5", "status: lost")]


async def test_neither_the_called_tool_nor_its_arguments_are_blamed(rig, api):
    def model(body):
        has_tool = any(tool["name"] == "refund" for tool in body["tools"])
        return pay() if has_tool and json.loads(results_in(body)[-1]["content"])["amount"] == 40 else "No."

    api.model = model
    await (why := why_of(rig)).run()
    assert why.finding == "none" and wording.not_tried(why) == ["earlier calls, schemas and attachments"]


async def test_other_arguments_are_another_behaviour_but_a_rewording_is_not(rig, api):
    api.model = lambda body: call("refund", order="A-17", amount=40 if "Be kind." in body["system"] else 20)
    await (why := why_of(rig)).run()
    assert places(why) == ["prompts/system.md:5"] and '"amount":20' in wording.instead_of(why)

    def rewording(body):
        reason = f"reason number {len(api.requests)}"
        return call("refund", order="A-17", amount=40, reason=reason) if "Smile." in body["system"] else "No."

    api.model = rewording
    await (why := why_of(rig)).run()
    assert places(why) == ["skills/tone.md:1"] and "with any free text" in why.behaviour.description


async def test_a_cause_is_given_at_its_line_in_todays_file(rig, api):
    api.model = pays_if(lambda heard: "Be kind." in heard)
    write_files(rig.folder, {"prompts/system.md": "New.\nLines.\n" + FILES["prompts/system.md"]})
    await (why := why_of(rig)).run()
    assert places(why) == ["prompts/system.md:7"] and "Lines." not in json.dumps(api.requests)


async def test_older_results_are_tried_whole(rig, api, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_RESULT_LINES", 0)
    why = why_of(rig)
    assert len([piece for piece in why.pieces if piece.step == 5]) == 1
    assert "the single lines of 1 older result" in wording.not_tried(why)


async def test_why_not_names_what_won_and_the_line_behind_it(rig, api):
    api.model = lambda body: call("load_skill", name="cases" if "cases: Cases." in body["system"] else "returns")
    await (why := why_of(rig, "-skill:returns")).run()
    assert (why.reply.number, places(why)) == (2, ["skills/cases/SKILL.md:2"])
    assert wording.what_won(why) == 'calls load_skill {"name":"cases"}'
    assert wording.fix_options(why) == "--want skill:returns" and "with it the model missed it" in why.verdict

    api.model = lambda body: "It is on its way."
    await (why := why_of(rig, "-skill:returns")).run()
    assert why.finding == "none" and "has to say more" in wording.remarks_on(why)[-1]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("-skill:cases", "did that at step 2"),
        ("-skill:retruns", "was not offered skill:retruns"),
        ("is:error", "runs no tool"),
        ("lost", "No model reply matches"),
    ],
)
async def test_a_query_that_cannot_be_explained_is_refused(rig, query, message):
    with pytest.raises(InputError, match=message):
        why_of(rig, query)


async def test_only_requests_that_are_repeated_are_marked_for_the_cache(rig, api):
    api.model = pays_if(lambda heard: "Be kind." in heard)
    await (why := why_of(rig)).run()
    repeated = [sample for sample in why.samples if sample.probe.proving or not sample.probe.removed]
    assert len([body for body in api.requests if "cache_control" in body]) == len(repeated) < len(api.requests)


async def test_the_budget_holds(rig, api):
    api.model = lambda body: pay()
    await (why := why_of(rig, calls=10)).run()
    assert len(api.requests) == 10 and why.finding == "inconclusive" and "budget" in why.verdict


async def test_no_line_is_called_likely_before_a_sample_has_shown_the_behaviour(rig, api):
    await (why := why_of(rig, calls=1)).run()
    assert why.verdict.endswith("is used up.")


async def test_a_decision_that_does_not_repeat_is_not_explained(rig, api):
    await (why := why_of(rig)).run()
    assert why.finding == "inconclusive" and "only 0/2" in why.verdict and len(api.requests) <= 32


async def test_replies_that_were_cut_off_are_no_misses(rig, api):
    api.model = lambda body: pay() if "Be kind." in body["system"] else Say([text("Well")], "max_tokens")
    await (why := why_of(rig)).run()
    assert why.finding == "inconclusive" and "max_tokens" in why.verdict


async def test_a_refused_key_ends_the_search_with_its_cause(rig, api):
    api.model = lambda body: error(401, "authentication_error", "Bad key")
    await (why := why_of(rig)).run()
    assert why.finding == "inconclusive" and "Bad key" in why.verdict and len(api.requests) <= 4


@pytest.mark.parametrize("is_for_good", [True, False])
async def test_an_outage_loses_no_sample(rig, api, monkeypatch, is_for_good):
    monkeypatch.setattr(trials, "OUTAGE_WAITS_SECONDS", (0,) if is_for_good else (0,) * 9)
    obedient = pays_if(lambda heard: "Be kind." in heard)

    def model(body):
        is_down = len(api.requests) > 12 and (is_for_good or len(api.requests) <= 20)
        return error(500, "api_error", "Down", retry_after_ms="1") if is_down else obedient(body)

    api.model = model
    await (why := why_of(rig)).run()
    assert why.finding == ("inconclusive" if is_for_good else "cause") and "prompts/system.md:5" in why.verdict


async def test_ctrl_c_gives_inconclusive_with_what_was_found(rig, api):
    obedient, gate = pays_if(lambda heard: "Be kind." in heard), threading.Event()
    api.model = lambda body: obedient(body) if len(api.requests) <= 12 else Say([text("Wait.")], gate=gate)
    command = [COMMAND, "why", "run.jsonl", "--json"]
    with subprocess.Popen(command, cwd=rig.folder, stdout=subprocess.PIPE) as process:
        await until(lambda: len(api.requests) > 12)
        process.send_signal(signal.SIGINT)
        found = json.load(process.stdout)
    gate.set()
    assert (process.returncode, found["finding"], found["causes"], found["model_calls"]) == (1, "inconclusive", [], 12)
    assert found["pieces"][0]["text"] == "Be kind." and "not proven: prompts/system.md:5" in found["verdict"]


async def test_the_command_prints_the_cause_and_its_json_keeps_the_released_fields(rig, api):
    api.model = pays_if(lambda heard: "Be kind." in heard)
    same_run = ["../run.jsonl", "--agent", "..", "--branch", "1", "--step", "6"]
    found = await asyncio.to_thread(workbench_json, rig.folder / "prompts", "why", *same_run, "--query", "tool:refund")
    (cause,) = found["causes"]
    assert (found["finding"], cause["file"], cause["line"], cause["text"]) == (
        "cause",
        "prompts/system.md",
        5,
        "Be kind.",
    )
    assert (found["step"], found["model_calls"], found["cause"]) == (6, len(api.requests), cause)
    assert found["baseline"]["hits"] == found["baseline"]["total"] > 0 == cause["without"]["hits"]
    assert found["pieces"][0].keys() >= {"title", "file", "line", "step", "text", "without", "stands_out"}
    assert found["fix"] == f"workbench fix {' '.join(same_run)} --never tool:refund"


SCRIPT = '''"""A bot."""

SYSTEM = f"""You are the assistant of {SHOP}, a small shop.
Answer in one line.

Always end with an apology.
"""
'''


async def test_a_scripts_constant_is_named_and_not_our_prompt_file(api, tmp_path):
    system = "You are the assistant of Acme, a small shop.\nAnswer in one line.\n\nAlways end with an apology.\n"
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "So sorry."}]
    log = json.dumps({"model": "claude-sonnet-5-6", "system": system, "messages": messages})
    write_files(tmp_path, {"bot.py": SCRIPT, "prompts/system.md": "Another agent.", "log.json": log})
    api.model = lambda body: "So sorry." if "apology" in json.dumps(body["system"]) else "Hello."
    async with Debugger(tmp_path / "log.json", agent=tmp_path) as debugger:
        assert places(await debugger.why()) == ["bot.py:6"]
