"""The stand-in, on an agent that has nothing to do with the example."""

import pytest

from tests.support.agents import write_files
from tests.toolbox.harness import agent_of
from workbench import Debugger
from workbench.errors import InputError
from workbench.lab.helper import HelperModel
from workbench.loop.runner import Runner
from workbench.loop.runtime import AgentRuntime
from workbench.providers.offline_rules import read_rules
from workbench.session.edits import edit_result
from workbench.session.paths import answer_of

GARDEN = """
def definition(name, description, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {"name": name, "description": description, "input_schema": schema}

BED = {"type": "string", "pattern": "^B-[0-9]+$"}
TOOLS = [
    definition("soil_moisture", "Measure how wet a bed is.", bed=BED),
    definition("water_bed", "Pour on a bed.", bed=BED, litres={"type": "number"}),
    definition("forecast", "The weather in a city.", city={"type": "string"}, unit={"enum": ["celsius", "kelvin"]}),
]

def soil_moisture(bed):
    return {"error": "no_sensor"} if bed == "B-0" else {"soil": "dry", "readings": [{"at": 9}]}

def water_bed(**arguments):
    return "Done."

def forecast(**arguments):
    return "Sun."
"""
FILES = {"tools/garden.py": GARDEN, "workbench.toml": 'model = "offline"'}


def calls_of(agent):
    return [(each.call.name, *each.call.input.values()) for each in agent.runner.branch.history.invocations]


@pytest.mark.parametrize(
    ("question", "calls"),
    [
        ("How wet is b-7?", [("soil_moisture", "B-7")]),
        ("화단 B-7은 어때요?", [("soil_moisture", "B-7")]),
        ("Water bed #3 with 2.5 litres", [("water_bed", "B-3", 2.5)]),
        ("Weather in Seoul, in Kelvin?", [("forecast", "Seoul", "kelvin")]),
        ("What is the weather?", []),
        ("Is 17 prime?", []),
    ],
)
async def test_it_picks_a_tool_and_fills_in_its_schema(tmp_path, question, calls):
    async with agent_of(tmp_path, FILES) as agent:
        answer = await agent.ask(question)
        assert calls_of(agent) == calls
        assert ("not a language model" in answer) == (not calls)


async def test_it_follows_a_skill_as_last_saved_until_a_call_fails(tmp_path):
    skill = "skills/drought/SKILL.md"
    async with agent_of(tmp_path, FILES | {skill: "Use `soil_moisture`, then `water_bed`."}) as agent:
        await agent.ask("Drought in B-1: 4 litres")
        assert calls_of(agent) == [("load_skill", "drought"), ("soil_moisture", "B-1"), ("water_bed", "B-1", 4)]
        assert "`soil_moisture` failed" in await agent.ask("Drought in B-0: 4 litres")
        assert len(calls_of(agent)) == 2
        write_files(tmp_path, {skill: "Use `water_bed` at once."})
        await agent.ask("Drought in B-1: 4 litres")
        assert calls_of(agent)[1:] == [("water_bed", "B-1", 4)]


async def test_an_edit_changes_its_answer(tmp_path):
    async with agent_of(tmp_path, FILES) as agent:
        assert await agent.ask("How wet is B-7?") == "`soil_moisture` says:\n\n- soil: dry\n- readings: at: 9"
        edit_result(
            agent.session, agent.session.branch, agent.runner.branch.history.invocations[-1], '{"soil": "flooded"}'
        )
        await Runner(agent.session, agent.runtime, agent.session.branch).run()
        assert answer_of(agent.session.path()) == "`soil_moisture` says:\n\n- soil: flooded"


DRY = '{"soil": "dry", "depth_cm": 12, "covered": false}'


@pytest.mark.parametrize(
    ("text", "results", "waters"),
    [
        ("If the soil is `dry` or `cracked`, use `water_bed`.", [DRY], True),
        ("If the soil is `wet`, `damp` or `frozen`, use `water_bed`.", [DRY], False),
        ("If the soil is `wet`, use `water_bed`.", [], True),
        ("If the user is in a hurry, use `water_bed`.", [DRY], True),
        ("If the soil is not dry,\nuse `water_bed`.", [DRY], False),
        ("Use `water_bed` unless covered is true.", [DRY], True),
        ("Use water_bed only when depth cm is over 1,000.", [DRY], False),
        ("When `depth_cm` is at most 12, use `water_bed`.", [DRY], True),
        ("If the soil is wet, wait. Otherwise use `water_bed`.", [DRY], True),
        ("If the soil is dry, wait. Otherwise use `water_bed`.", [DRY], False),
        ('If it says "parched", use `water_bed`.', ["Parched."], True),
        ('If it says "parched", use `water_bed`.', ["Wet."], False),
        ("Use `water_bed`.\n- If the soil is dry, do not use `water_bed`.", [DRY], False),
        ("Use `water_bed`.\n- If the soil is wet, do not use `water_bed`.", [DRY], True),
        ("Use `water_bed`. Never call `water_bed` twice.", [DRY], True),
    ],
)
def test_it_reads_simple_conditions(text, results, waters):
    rules = read_rules(text, {"water_bed"}, results)
    assert ("water_bed" in rules.wanted and not rules.forbidden) == waters


async def test_an_edit_changes_its_decision(tmp_path):
    skill = {"skills/drought/SKILL.md": "Use `soil_moisture`. If the soil is `dry`, use `water_bed`."}
    async with agent_of(tmp_path, FILES | skill) as agent:
        await agent.ask("Drought in B-1: 4 litres")
        _, reading, watering = agent.runner.branch.history.invocations
        assert watering.call.name == "water_bed"
        edit_result(agent.session, agent.session.branch, reading, '{"soil": "flooded"}')
        await Runner(agent.session, agent.runtime, agent.session.branch).run()
        assert len(agent.session.branch.history.invocations) == 2
        assert answer_of(agent.session.path()).startswith("I did not call `water_bed`")


@pytest.mark.parametrize(
    ("statement", "passed"),
    [
        ("It calls soil_moisture.", True),
        ("It never calls soil_moisture", False),
        ("It does not call `water_bed`.", True),
        ("It asks before it calls soil_moisture.", None),
        ("It is polite.", None),
    ],
)
async def test_as_a_judge_it_gives_no_verdict_on_what_it_cannot_see(tmp_path, statement, passed):
    runtime = AgentRuntime(tmp_path, "offline")
    helper = HelperModel(runtime, runtime.model_client.ask)
    assert (await helper.judge(statement, {"run": [{"call": "soil_moisture"}]})).passed is passed


async def test_as_the_user_it_repeats_the_recording_and_then_ends(tmp_path):
    runtime = AgentRuntime(tmp_path, "offline")
    helper = HelperModel(runtime, runtime.model_client.ask)
    recorded = [{"user": "Water it"}, {"assistant": "Which?"}, {"user": "B-1"}]
    assert await helper.play_user("", {"recorded_conversation": recorded, "conversation_so_far": recorded[:2]}) == "B-1"
    assert await helper.play_user("", {"recorded_conversation": recorded, "conversation_so_far": recorded}) is None


@pytest.mark.parametrize(
    ("skill", "goal", "fixed"),
    [
        (
            "Use `soil_moisture`.\nIf the soil is `wet`, use `water_bed`.\nIf the soil is `dry`, use `water_bed`.\n",
            {"never": "tool:water_bed"},
            "Use `soil_moisture`.\nIf the soil is `wet`, use `water_bed`.\n",
        ),
        (
            "Use `soil_moisture`.\nThen use `water_bed`.\n",
            {"should": "It should not call water_bed"},
            "Use `soil_moisture`.\n",
        ),
        ("Use `water_bed`.\n", {"want": "tool:soil_moisture"}, "First call `soil_moisture`.\nUse `water_bed`.\n"),
    ],
)
async def test_it_fixes_an_agent_that_it_has_never_seen(tmp_path, skill, goal, fixed):
    write_files(tmp_path, FILES | {"skills/drought/SKILL.md": skill})
    async with Debugger(tmp_path, approve=["water_bed", "soil_moisture"]) as debugger:
        await debugger.mark_read_only("soil_moisture")
        await debugger.send("Drought in B-1: 4 litres")
        fix = await debugger.fix(**goal)
        assert fix.finding == "fixed", fix.verdict
        await debugger.apply_fix(fix)
    assert (tmp_path / "skills/drought/SKILL.md").read_text().strip() == fixed.strip()


async def test_it_proves_nothing_about_a_real_models_run(tmp_path, api):
    async with Debugger(write_files(tmp_path, {"prompts/system.md": "Be kind."})) as debugger:
        await debugger.send("Hello")
        debugger.use_model("offline")
        with pytest.raises(InputError, match="cannot prove an edit"):
            await debugger.fix(never="said:Done")
