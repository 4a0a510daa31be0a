from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.agents import REFUND_SKILL, SHOP_TOOLS, write_files
from tests.support.api import call, error, results_in
from tests.support.story import Story
from workbench.agent.folder import load_agent
from workbench.agent.toml import parse_toml
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.lab.evals.case import Case, Expect, Recorded, read_case
from workbench.lab.evals.judging import Judgement
from workbench.lab.evals.junit import junit_xml
from workbench.lab.evals.locks import setup_hashes
from workbench.lab.evals.masking import CaseMasker
from workbench.lab.evals.pinning import case_of, pin, private_reads
from workbench.lab.evals.suite import check_locks, run_tests
from workbench.lab.evals.writing import as_toml
from workbench.lab.variants import TrialRun

SKILL = "skills/refunds/SKILL.md"
FIXED = REFUND_SKILL.replace("try the same call again", "refund it")
BY_HAND = """
messages = ["Refund order #1042"]

[expect]
calls = ["skill:refunds", "tool:get_order_status input.order_id:ORD-1042", "tool:issue_refund"]  # in order
never = ["is:error"]
answer = ["refund"]

[[recorded]]
tool = "issue_refund"
input = { order_id = "ORD-1042" }
result = "Refunded ORD-1042."
"""


def model(body):
    results = results_in(body)
    if not results:
        return call("load_skill", name="refunds")
    if len(results) == 1 or "again" in results[0]["content"]:
        return call("get_order_status", order_id="ORD-1042")
    return call("issue_refund", order_id="ORD-1042") if len(results) == 2 else f"It was lost. {results[2]['content']}"


@pytest.fixture
async def rig(api, shop):
    api.model = model
    return await shop({SKILL: FIXED, "evals/by-hand.toml": BY_HAND}, approve=["all"])


async def test_a_pinned_run_passes_and_then_fails_live_and_offline_once_the_bug_is_back(rig):
    await rig.ask("Refund order #1042")
    text = pin(rig.session.branch, rig.folder, "refund").read_text()
    assert "tool:issue_refund input.order_id:ORD-1042" in text and "refund it" not in text
    assert len(text.splitlines()) < 25
    assert [verdict.status for verdict in check_locks(rig.runtime)] == ["stale", "stale"]
    assert [verdict.status for verdict in await run_tests(rig.runtime) + check_locks(rig.runtime)] == ["passed"] * 4

    await rig.save({SKILL: REFUND_SKILL})
    (live,), (offline,) = await run_tests(rig.runtime, ("refund",)), check_locks(rig.runtime, ("refund",))
    assert live.status == "failed" and any("repeat:>1" in reason for reason in live.reasons)
    assert read_session(Path(live.sessions[0])).path()[-1].reason == "repeats"
    assert (offline.status, offline.reasons) == ("stale", [f"{SKILL} changed"])
    report = ElementTree.fromstring(junit_xml([live]))
    assert report.find("testsuite").get("failures") == "1" and "issue_refund" in report.find(".//failure").text
    assert rig.ledger == ["ORD-1042"]


@pytest.mark.parametrize(
    ("files", "reasons"),
    [
        ({"prompts/system.md": "Other."}, ["prompts/system.md changed"]),
        ({"tools/shop.py": SHOP_TOOLS + "x = 1"}, ["tools/shop.py changed"]),
        ({"skills/refunds/rates.md": "1"}, ["skills/refunds/rates.md was added"]),
        ({"workbench.toml": 'model = "claude-x"'}, ["the model changed", "workbench.toml was added"]),
        ({"evals/by-hand.toml": BY_HAND.replace('"refund"', '"paid"')}, ["evals/by-hand.toml changed"]),
        ({"evals/by-hand.toml": "\ufeff# Why.\n" + BY_HAND.replace("\n", "\r\n"), SKILL: FIXED + "\n\n"}, []),
    ],
)
async def test_offline_names_the_file_that_changed(files, reasons, rig):
    await run_tests(rig.runtime)
    await rig.save(files)
    assert check_locks(rig.runtime)[0].reasons == reasons


@pytest.mark.parametrize(
    ("expect", "missed"),
    [
        ('calls = ["tool:issue_refund"]', None),
        ('calls = ["tool:issue_refund", "tool:get_order_status"]', "came too early"),
        ('calls = ["skill:refunds", "skill:refunds"]', "is not known"),
        ('never = ["is:write"]', "matched issue_refund"),
        ('answer = ["lost"]', "no recorded answer"),
        ("max_steps = 3", "took 6 steps"),
    ],
)
async def test_a_write_with_no_recorded_answer_ends_the_run_and_counts_as_called(expect, missed, rig):
    write_files(rig.folder, {"evals/x.toml": f'messages = ["Go"]\n[expect]\n{expect}'})
    (verdict,) = await run_tests(rig.runtime, ("x",))
    assert [missed in reason for reason in verdict.reasons] == ([True] if missed else [])
    assert (rig.ledger, rig.lookups) == ([], ["ORD-1042"])


async def test_a_trigger_test_ends_at_the_load(rig, api):
    write_files(rig.folder, {"evals/x.toml": 'messages = ["Go"]\nexpect.calls = ["skill:refunds"]'})
    assert (await run_tests(rig.runtime, ("evals/x.toml",)))[0].status == "passed"
    assert len(api.requests) == 1


async def test_the_pass_rate_leaves_api_errors_out(rig, api):
    for pass_rate, status in [(0.8, "failed"), (0.75, "passed")]:
        api.say("No.", error(400, "invalid_request_error", "Unlucky"))
        (verdict,) = await run_tests(rig.runtime, samples=5, pass_rate=pass_rate)
        assert (str(verdict.rate), len(verdict.errors), verdict.status) == ("3/4", 1, status)
        assert (rig.folder / "evals/by-hand.lock").exists() == (status == "passed")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('messages = ["Hi"]', "could never fail"),
        ('messages = ["Hi"]\n[expect]\ncals = []', "x.toml:3: unknown key expect.cals"),
        ('messages = ["Hi"]\n[expect]\ncalls = ["tol:x"]', "x.toml:3: .*tol:x"),
        ("messages = [", "not valid TOML"),
    ],
)
def test_a_bad_case_is_named(text, said, tmp_path):
    with pytest.raises(InputError, match=said):
        read_case(write_files(tmp_path, {"x.toml": text}), "x.toml")


def test_pin_keeps_to_its_folder_and_overwrites_nothing(tmp_path):
    story = Story()
    story.reply("Hello.")
    pin(story.branch, tmp_path, "a")
    for name, said in [("a", "already exists"), ("../a", "cannot name")]:
        with pytest.raises(InputError, match=said):
            pin(story.branch, tmp_path, name)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.dictionaries(st.text(), VALUES, max_size=3), st.text())
def test_any_call_is_pinned_exactly_and_meets_its_own_expectations(tmp_path_factory, arguments, result):
    story, folder = Story(), tmp_path_factory.mktemp("pin")
    story.reply(call("status") | {"input": arguments})
    story.result(result)
    story.reply(f"It says {result}")
    assume(CaseMasker(story.history, load_agent(folder)).value(arguments) == arguments)  # it may look like an address
    assume(not private_reads(story.history, folder))  # or name a private path, as "~" does
    pin(story.branch, folder, "x")
    case = read_case(folder, "evals/x.toml")
    assert case == case_of(story.history, load_agent(folder)) and case.recorded[0].arguments == arguments
    assert Judgement(case, TrialRun(story, story.branch, None)).missed == []


async def test_offline_sees_a_module_that_a_tool_imports_and_a_live_failure(rig, api):
    await rig.save({"tools/shop.py": SHOP_TOOLS + "import prices\n", "prices.py": "BOOK = 700"})
    await run_tests(rig.runtime)
    write_files(rig.folder, {"prices.py": "BOOK = 800"})
    assert check_locks(rig.runtime)[0].reasons == ["prices.py changed"]
    await run_tests(rig.runtime)
    api.say("No.")
    assert [verdict.status for verdict in await run_tests(rig.runtime) + check_locks(rig.runtime)] == [
        "failed",
        "stale",
    ]


async def test_a_recorded_answer_does_not_stand_in_for_a_tool_that_is_gone(rig):
    await rig.save({"workbench.toml": 'allow_tools = ["get_*"]'})
    assert "is:error" in (await run_tests(rig.runtime))[0].reasons[0]


async def test_a_pass_that_says_little_comes_with_a_warning(rig):
    expect = 'calls = ["tool:issue_refund", "-tool:issue_refnud"]'
    write_files(rig.folder, {"evals/x.toml": f'messages = ["Go"]\n[expect]\n{expect}'})
    assert "issue_refnud" in (await run_tests(rig.runtime, ("x",)))[0].warnings[0]
    write_files(rig.folder, {"evals/x.toml": 'messages = ["Go"]\nexpect.calls = ["tool:issue_refund"]'})
    (verdict,) = await run_tests(rig.runtime, ("x",))
    assert verdict.status == "passed" and "cut at issue_refund" in verdict.warnings[0]


async def test_a_test_whose_runs_mostly_meet_api_errors_does_not_pass(rig, api):
    api.say(*[error(400, "invalid_request_error", "Unlucky")] * 2)
    assert (await run_tests(rig.runtime, samples=3))[0].status == "error"


async def test_a_run_with_a_denied_write_is_pinned_as_a_test_that_forbids_it(api, shop):
    rig = await shop()
    api.model = lambda body: "I may not." if results_in(body) else call("issue_refund", order_id="ORD-1")
    await rig.ask()
    rig.runner.deny(rig.runner.waiting_call())
    await rig.run()
    pin(rig.session.branch, rig.folder, "denied")
    (verdict,) = await run_tests(rig.runtime)
    assert verdict.status == "failed" and "never: tool:issue_refund matched" in verdict.reasons[0]
    api.model = lambda body: "Shall I refund it?"
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["passed"]


async def test_an_editors_lock_file_is_no_part_of_the_setup(shop):
    rig = await shop({"tools/more.py": "import tools.shop"})
    before = setup_hashes(rig.runtime)
    (rig.folder / "tools/.#shop.py").symlink_to("ada@host.123")
    assert setup_hashes(rig.runtime) == before


def test_any_value_survives_being_written():
    awkward = ["", 'a "b"', 'it\'s "so"\n', "\x1b\x7f\\ \U0001f600", 1e300, -0.5, 10**18, True, [], {"": {}}]
    arguments = {"a.b": awkward, "é \n": [{"x": 1}], "true": False}
    case = Case(("Hi\n" * 40,), Expect(answer=("a",), one_decision=True), (Recorded("t", arguments, is_error=True),))
    assert parse_toml(as_toml(case), "t.toml", Case) == case
