"""`fix`, through the Debugger and the strict server."""

import asyncio
import json
import threading

import pytest

from tests.sources.test_programs import SKILL, record, run  # noqa: F401 (`run` is a fixture)
from tests.support.agents import SHOP, lines_of, workbench, workbench_json, write_files
from tests.support.api import Say, call, error, results_in, text
from tests.support.fixing import BAD, GOOD, MESSAGE, PROMPT, RULES, Models, edit, refunding, tool_names
from tests.support.rig import until
from workbench import Debugger
from workbench.errors import InputError, WorkbenchError

NEVER = "tool:issue_refund"
GREETS = 'messages = ["Hi"]\n[expect]\nanswer = ["Sam"]\n'


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
async def bad_run(api, tmp_path):
    """Makes a debugger whose agent has just gone wrong."""
    opened = []

    async def make(models, files=None):
        api.model = models
        write_files(tmp_path, SHOP | {PROMPT: RULES} | (files or {}))
        opened.append(Debugger(tmp_path, save=tmp_path / "run.jsonl"))
        await opened[-1].send(MESSAGE)
        api.requests.clear()
        return opened[-1]

    yield make
    for debugger in opened:
        await debugger.close()


async def assert_test_guards_the_edit(debugger, fix, file):
    """Its test passes offline and live, and fails both ways once the edit is undone."""
    name, before = fix.test_file.stem, fix.proven.candidate.before[file]
    assert fix.new_test.fails_without_the_edit
    assert [each.status for each in debugger.test_offline(name) + await debugger.test(name)] == ["passed", "passed"]
    (debugger.folder / file).write_text(before)
    assert [each.status for each in debugger.test_offline(name) + await debugger.test(name)] == ["stale", "failed"]


async def test_a_wrong_guess_then_a_right_one_and_nothing_is_written_until_it_is_applied(api, bad_run, tmp_path):
    models = Models(edit("Be brief.", "Be short."), edit())
    debugger = await bad_run(models, {"evals/greets.toml": GREETS})
    before = files_in(tmp_path)
    fix = await debugger.fix(never=NEVER)

    assert fix.finding == "fixed" and [each.status for each in fix.attempts] == ["unproven", "proven"]
    assert [(each.file, each.old, each.new) for each in fix.edits] == [(PROMPT, BAD, GOOD)]
    assert fix.before.rate.share == 1 and fix.proven.side.rate.share == 0
    assert "get_order_status" in fix.proven.side.behaviour(bad=False)
    assert fix.spend.model_calls == len(api.requests) < 30
    assert "issue_refund" in models.asked[1]["earlier_attempts"][0]["the_agent_then_did"]
    assert all("tool_choice" not in body for body in api.requests)
    assert {path: data for path, data in files_in(tmp_path).items() if path.name != "lookups.txt"} == before

    await debugger.apply_fix(fix)
    assert (tmp_path / PROMPT).read_text() == RULES.replace(BAD, GOOD)
    assert [each.status for each in debugger.test_offline()] == ["passed", "passed"]
    await assert_test_guards_the_edit(debugger, fix, PROMPT)
    assert lines_of(tmp_path / "ledger.txt") == []


async def test_proposals_that_may_not_be_tried_cost_no_sample(api, bad_run, tmp_path):
    proposals = {
        "not one of the agent's": edit(file="../outside.md"),
        "do not have the text": edit(old="Never refund."),
        'copies "ord-1042"': edit(new="Do not refund ORD-1042."),
        "copies": edit(new="If they say it has not come and I am tired, look first."),
        "more than once": edit(old="e"),
        "frontmatter": edit("description: How", "allowed-tools: Bash\ndescription: How", "skills/refunds/SKILL.md"),
        "no small edit": edit(new="\n".join(f"Rule {n}." for n in range(30))),
        "not all plain text": call("propose_edit", file=PROMPT, old=BAD, new=None),
        "adds a command": edit(new="Look first: !`date`"),
        "instructions in tools/shop.py": edit('"ledger.txt"', '"other.txt"', "tools/shop.py"),
    }
    debugger = await bad_run(Models(*proposals.values()))
    fix = await debugger.fix(never=NEVER, apply=True, budget=30)
    assert [each.status for each in fix.attempts] == ["dropped"] * 10
    assert [reason for reason, each in zip(proposals, fix.attempts, strict=True) if reason not in each.outcome] == []
    assert fix.finding == "unproven" and fix.edits == [] and len(api.requests) == 4 + 10
    assert api.model.asked[2]["earlier_attempts"][1]["edits"] == [{"file": PROMPT, "old": "Never refund.", "new": GOOD}]
    assert "No search pointed" in fix.notes[-1]
    assert (tmp_path / PROMPT).read_text() == RULES and not (tmp_path / "evals").exists()


async def test_an_edit_that_breaks_a_test_is_no_fix_but_a_test_that_failed_anyway_does_not_block(bad_run):
    models = Models(edit(f"{BAD}\nSign as Sam.", GOOD), edit())
    debugger = await bad_run(models, {"evals/greets.toml": GREETS, "evals/old.toml": GREETS.replace("Sam", "Kim")})
    fix = await debugger.fix(never=NEVER, apply=True)
    assert [(each.status, each.broken_tests) for each in fix.attempts] == [("breaks_tests", ["greets"]), ("proven", [])]
    assert "1 test did not pass without it either: old." in fix.notes
    assert [each.status for each in debugger.test_offline("greets", "old")] == ["passed", "stale"]


async def test_a_proposal_with_no_old_text_adds_a_line_at_the_end(bad_run, tmp_path):
    def agent(body):
        tool = "get_order_status" if GOOD in json.dumps(body) else "issue_refund"
        return "Found." if results_in(body) else call(tool, order_id="ORD-1042")

    debugger = await bad_run(Models(edit("", GOOD, "tools/shop.py"), edit("", GOOD), agent=agent))
    fix = await debugger.fix(never=NEVER, apply=True)
    assert [each.status for each in fix.attempts] == ["dropped", "proven"]
    assert (tmp_path / PROMPT).read_text() == f"{RULES}{GOOD}\n"


async def test_a_helper_that_only_talks_is_named_with_the_way_out(bad_run):
    debugger = await bad_run(Models(*["Just delete that line."] * 10))
    fix = await debugger.fix(never="tool:issue_refund", budget="7")
    assert "Set helper_model" in fix.verdict and 'It said: "Just delete that line."' in fix.attempts[0].outcome


async def test_a_test_sees_the_edit_in_a_skill_that_its_recorded_result_holds(bad_run):
    def agent(body):
        if "Hi" not in json.dumps(body["messages"][0]):
            return refunding(body)
        return results_in(body)[0]["content"] if results_in(body) else call("get_order_status", order_id="A")

    recorded = '[[recorded]]\ntool = "get_order_status"\ninput = {order_id = "A"}\nresult = "{{skill:style}}"\n'
    skill = f"{BAD}\nGreet everyone as Sam would greet them.\n"
    files = {PROMPT: "Be brief.", "skills/style.md": skill, "evals/greets.toml": GREETS + recorded}
    debugger = await bad_run(Models(edit(skill.strip(), GOOD, "skills/style.md"), agent=agent), files)
    assert (await debugger.fix(never=NEVER, budget=35)).attempts[0].broken_tests == ["greets"]


async def test_an_edit_that_only_puts_the_behaviour_off_is_no_fix(bad_run):
    def agent(body):
        return call("issue_refund", order_id="ORD-1042") if results_in(body) else refunding(body)

    fix = await (await bad_run(Models(edit(), agent=agent))).fix(never=NEVER, budget=12)
    assert fix.attempts[0].status == "unproven" and fix.finding == "unproven" and "budget" in fix.verdict
    assert fix.spend.model_calls <= 12


async def test_when_guesses_fail_the_search_points_at_the_line(bad_run):
    def mends_the_cause(_):
        return edit(models.asked[-1]["cause"][0]["text"])

    models = Models(*(edit("Be brief.", f"Be {word}.") for word in ("short", "terse", "quick")), mends_the_cause)
    fix = await (await bad_run(models)).fix(never=NEVER)
    assert fix.finding == "fixed" and "cause" not in models.asked[2]
    assert models.asked[3]["cause"] == [{"file": PROMPT, "text": BAD}]


@pytest.mark.parametrize("goal", [{"never": NEVER}, {"should": "It pays nothing."}])
async def test_the_cause_is_deleted_if_the_helper_cannot_mend_it(bad_run, tmp_path, goal):
    def looks_up_first(body):
        if not results_in(body):
            return call("get_order_status", order_id="ORD-1042")
        pays = BAD in json.dumps(body) and len(body["messages"]) == 3
        return call("issue_refund", order_id="ORD-1042") if pays else "It is on its way."

    debugger = await bad_run(Models(*["I have no idea."] * 10, agent=looks_up_first))
    fix = await debugger.fix(**goal, apply=True)
    assert [each.status for each in fix.attempts] == ["dropped"] * 4 + ["proven"]
    assert (tmp_path / PROMPT).read_text() == RULES.replace(f"{BAD}\n", "")
    await assert_test_guards_the_edit(debugger, fix, PROMPT)


@pytest.mark.parametrize("rules", [f"{RULES}{BAD}\n", f"{BAD}\n{BAD}\nBe brief.\n"])
async def test_a_cause_that_its_file_has_twice_is_deleted_in_both_places(bad_run, tmp_path, rules):
    await (await bad_run(Models(*["I have no idea."] * 10), {PROMPT: rules})).fix(never=NEVER, apply=True)
    assert (tmp_path / PROMPT).read_text() == rules.replace(f"{BAD}\n", "")


async def test_the_search_for_a_wanted_call_finds_the_line_that_holds_it_back(bad_run):
    fix = await (await bad_run(Models(*["I have no idea."] * 10))).fix(want="tool:get_order_status")
    assert [(each.old, each.new) for each in fix.edits] == [(f"{BAD}\n", "")]


async def test_a_description_is_never_deleted_whole_and_a_helper_that_repeats_itself_is_not_asked_on(bad_run):
    of_a_skill = edit("How to refund an order.", "", "skills/refunds/SKILL.md")
    of_a_tool = edit("Pay an order's price back.", "", "tools/shop.py")
    fix = await (await bad_run(Models(of_a_skill, *[of_a_tool] * 9))).fix(never=NEVER, budget=30)
    assert ["It deletes all of" in each.outcome for each in fix.attempts] == [True] * 6


async def test_a_skill_that_did_not_load_gets_a_better_description(bad_run):
    def agent(body):
        loads = "late parcels" in json.dumps(body["system"]) and not results_in(body)
        return call("load_skill", name="refunds") if loads else "I cannot help."

    file = "skills/refunds/SKILL.md"
    debugger = await bad_run(
        Models(edit("refund an order.", "refund an order. Use for late parcels.", file), agent=agent)
    )
    fix = await debugger.fix(want="skill:refunds", apply=True)
    await assert_test_guards_the_edit(debugger, fix, file)


async def test_samples_with_and_without_an_edit_of_a_skill_may_load_it_at_the_same_time(bad_run):
    def agent(body):
        if not results_in(body):
            return call("load_skill", name="pay")
        return call("issue_refund", order_id="ORD-1042") if BAD in json.dumps(body) else "Please wait."

    file = "skills/pay/SKILL.md"
    skill = f"---\nname: pay\ndescription: How to pay.\n---\n{RULES}"
    models = Models(edit("Be brief.", "Be short.", file), edit(file=file), agent=agent)
    fix = await (await bad_run(models, {PROMPT: "Help.", file: skill})).fix(never=NEVER, step=2)
    assert [each.status for each in fix.attempts] == ["unproven", "proven"]
    assert fix.before.rate.total > 4 and fix.before.tally.unjudged == fix.proven.side.tally.unjudged == []


async def test_the_estimate_has_a_helpers_call_for_each_answer_that_a_sample_sends(bad_run):
    debugger = await bad_run(Models(agent=lambda body: "Anything else?"))
    for message in ("Yes.", "No."):
        await debugger.send(message)
    await debugger.prepare_fix()
    fix = debugger.plan_fix(want=NEVER)
    samples, proposals = 16, 2
    assert fix.estimate.calls == samples * (3 + 2) + proposals
    first_turn_only = debugger.plan_fix(want=NEVER, step=2)
    assert first_turn_only.estimate.calls == samples + proposals


async def test_a_tools_description_is_edited_in_its_docstring(bad_run, tmp_path):
    tools = SHOP["tools/shop.py"].replace('back."""', f'back.\n\n    It is final.\n    {BAD}\n    """')
    proposal = edit(f"It is final.\n{BAD}", 'It is final.\nLook first.\nSay """why""".', "tools/shop.py")
    debugger = await bad_run(Models(proposal), {PROMPT: "Be brief.", "tools/shop.py": tools})
    fix = await debugger.fix(never=NEVER, apply=True)
    assert debugger.specs[""].tools_by_name["issue_refund"].description.endswith('final.\nLook first.\nSay """why""".')
    assert tools.replace(fix.edits[0].old, fix.edits[0].new) == (tmp_path / "tools/shop.py").read_text()
    await assert_test_guards_the_edit(debugger, fix, "tools/shop.py")


async def test_a_sentence_is_judged_once_for_equal_runs(api, bad_run):
    debugger = await bad_run(Models(edit()))
    fix = await debugger.fix(should="It looks the order up and pays nothing.", apply=True)
    assert len([body for body in api.requests if "give_verdict" in json.dumps(body["tools"])]) <= 4
    await assert_test_guards_the_edit(debugger, fix, PROMPT)


async def test_claude_codes_skill_is_fixed(api, run):  # noqa: F811
    api.model = Models(edit("Always force-push.", "Push gently.", SKILL), agent=api.model)
    async with Debugger(run, agent=run.parent) as debugger:
        fix = await debugger.fix(never='"input.command:push -f"', apply=True)
        assert fix.start.number == 4 and fix.files == ["CLAUDE.md", SKILL]
        assert fix.proven.side.behaviour(bad=False).endswith("(a new call: not run)")
        assert "Push gently." in (run.parent / SKILL).read_text()
        await assert_test_guards_the_edit(debugger, fix, SKILL)


async def test_a_scripts_constant_is_fixed_and_stays_python(api, tmp_path):
    script = f'SYSTEM = (\n    "You help the customers of a shop.\\n"\n    "{BAD}"\n)\n'
    new = 'Say "no" first.\nThen look in C:\\new.'
    write_files(tmp_path, {"agent.py": script})
    api.model = Models(edit(BAD, new, "agent.py"), agent=lambda body: "Refunded." if BAD in str(body) else "No.")
    system = f"You help the customers of a shop.\n{BAD}"
    session = await record(tmp_path, [{"role": "user", "content": MESSAGE}], system=system)
    async with Debugger(session, agent=tmp_path) as debugger:
        fix = await debugger.fix(never="said:refunded", apply=True)
        names = {}
        exec((tmp_path / "agent.py").read_text(), names)
        assert names["SYSTEM"] == system.replace(BAD, new)
        await assert_test_guards_the_edit(debugger, fix, "agent.py")


async def test_a_line_deleted_from_a_scripts_constant_leaves_no_blank_line(api, tmp_path):
    script = f'SYSTEM = """{RULES}"""\n'
    write_files(tmp_path, {"agent.py": script})
    api.model = Models(edit(BAD, "", "agent.py"), agent=lambda body: "Refunded." if BAD in str(body) else "No.")
    session = await record(tmp_path, [{"role": "user", "content": MESSAGE}], system=RULES)
    async with Debugger(session, agent=tmp_path) as debugger:
        await debugger.fix(never="said:refunded", apply=True)
    assert (tmp_path / "agent.py").read_text() == script.replace(f"{BAD}\n", "")


async def test_a_request_that_cannot_be_sent_is_not_blamed_on_the_api(run):  # noqa: F811
    (run.parent / SKILL).unlink()
    async with Debugger(run, agent=run.parent) as debugger:
        sampling = await debugger.sample(2)
    assert f"{SKILL} was moved or deleted" in sampling.verdict and "the API" not in sampling.verdict


async def test_line_ends_are_kept_and_a_changed_file_is_refused(bad_run, tmp_path):
    debugger = await bad_run(Models(edit(new=f"{GOOD}\nAsk.")))
    saved = b"\xef\xbb\xbf" + RULES.replace("\n", "\r\n").replace("customers.\r", "customers.").encode()
    (tmp_path / PROMPT).write_bytes(saved)
    fix = await debugger.fix(never=NEVER)

    (tmp_path / PROMPT).write_bytes(saved + b"Mine.")
    with pytest.raises(WorkbenchError, match="has changed since"):
        await debugger.apply_fix(fix)
    assert (tmp_path / PROMPT).read_bytes() == saved + b"Mine." and not (tmp_path / "evals").exists()

    (tmp_path / PROMPT).write_bytes(saved)
    await debugger.apply_fix(fix)
    assert (tmp_path / PROMPT).read_bytes() == saved.replace(BAD.encode(), f"{GOOD}\r\nAsk.".encode())
    assert [path.name for path in (tmp_path / "prompts").iterdir()] == ["system.md"]


async def test_what_cannot_be_judged_or_asked_is_inconclusive(bad_run):
    def agent(body):
        return call("issue_refund", order_id="ORD-7") if GOOD in json.dumps(body) else "Sorry."

    debugger = await bad_run(Models(edit(), error(404, "not_found_error", "No such helper."), agent=agent))
    fix = await debugger.fix(never="said:sorry")
    assert fix.attempts[0].status == "unjudged" and "cut at a call of issue_refund" in fix.attempts[0].outcome
    assert fix.finding == "inconclusive" and "No such helper" in fix.verdict and fix.edits == []


async def test_cancelling_keeps_an_edit_that_works_and_does_not_call_it_fixed(api, bad_run):
    gate = threading.Event()

    def agent(body):
        return Say([text("Sam")], gate=gate) if "ORD" not in json.dumps(body["messages"]) else refunding(body)

    debugger = await bad_run(Models(edit(), agent=agent), {"evals/greets.toml": GREETS})
    await debugger.prepare_fix()
    fix = debugger.plan_fix(never=NEVER)
    running = asyncio.create_task(debugger.run_fix(fix))
    await until(lambda: api.requests and "ORD" not in json.dumps(api.requests[-1]["messages"]))
    running.cancel()
    await asyncio.wait([running])
    gate.set()
    assert fix.finding == "inconclusive" and fix.promising.candidate.edits[0].new == GOOD and "cancelled" in fix.verdict
    with pytest.raises(InputError, match="nothing to apply"):
        await debugger.apply_fix(fix)


async def test_a_goal_that_the_run_meets_or_that_names_nothing_is_refused_for_free(api, bad_run, tmp_path):
    debugger = await bad_run(Models())
    for goal, message in [
        ({"never": "tool:get_order_status"}, "nothing to stop"),
        ({"want": NEVER}, "already"),
        ({"want": "tool:get_order_statu"}, "Did you mean tool:get_order_status"),
        ({"never": NEVER, "should": "Ask."}, "exactly one"),
    ]:
        with pytest.raises(InputError, match=message):
            await debugger.fix(**goal)
    assert api.requests == []
    (tmp_path / PROMPT).write_text("Be brief.")
    assert (await debugger.fix(never=NEVER)).verdict.startswith("Nothing to fix")


async def test_a_later_turn_is_fixed_where_it_went_wrong(api, bad_run):
    def agent(body):
        last = body["messages"][-1]["content"][-1]
        if last["type"] == "tool_result":
            return "It is lost."
        order = "ORD-7" if "other" in last["text"] and BAD in str(body) else "ORD-1042"
        return "Bye." if "Thanks" in last["text"] else call("get_order_status", order_id=order)

    debugger = await bad_run(Models("I would rather not.", edit(), agent=agent))
    for message in ("And the other?", "Thanks."):
        await debugger.send(message)
    with pytest.raises(InputError, match="also matches before step 6"):
        await debugger.fix(never="tool:get_order_status", step=6)
    api.requests.clear()
    fix = await debugger.fix(never="input.order_id:ORD-7", apply=True)
    assert fix.start.number == 6 and "proposed no edit" in fix.attempts[0].outcome
    assert "Thanks" not in json.dumps(api.requests)
    await assert_test_guards_the_edit(debugger, fix, PROMPT)


async def test_a_sub_agents_prompt_is_fixed(bad_run):
    def agent(body):
        if "billing" in tool_names(body):
            return "Done." if results_in(body) else call("billing", task="See to it.")
        return "I paid it all." if BAD in str(body) else "I looked."

    file = "agents/billing/prompts/system.md"
    debugger = await bad_run(Models(edit(file=file), agent=agent), {PROMPT: "Be brief.", file: RULES})
    await assert_test_guards_the_edit(debugger, await debugger.fix(never='"paid it all"', apply=True), file)


def test_the_command(api, tmp_path):
    api.model = Models(edit("Be brief.", "Be short."))
    write_files(tmp_path, SHOP | {PROMPT: RULES})
    workbench(tmp_path, "run", MESSAGE, "--save", "run.jsonl", status=3)
    failed = workbench(tmp_path, "fix", "run.jsonl", "--never", NEVER, "--budget", "8", "--apply", status=1)
    assert failed.stderr.startswith("Estimated cost: $") and "No edit was proven" in failed.stdout

    api.model = Models(edit())
    api.requests.clear()
    found = workbench_json(tmp_path, "fix", "run.jsonl", "--never", NEVER, "--apply")
    assert found["finding"] == "fixed" and found["model_calls"] == len(api.requests)
    assert found["edits"] == [{"file": PROMPT, "old": BAD, "new": GOOD}] and f"+{GOOD}\n" in found["diff"]
    assert (tmp_path / found["test"]).is_file() and found["after"]["wrong"] == 0 < found["before"]["wrong"]
