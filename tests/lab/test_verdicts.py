"""A verdict claims only what was seen."""

import itertools
import unicodedata

import pytest

from tests.support.agents import SHOP_TOOLS, write_files
from tests.support.api import call, results_in
from tests.support.story import Story
from workbench.analysis.query import Query
from workbench.analysis.run_query import clauses_of, text_finder
from workbench.errors import InputError
from workbench.lab.evals.pinning import pin
from workbench.lab.evals.suite import run_tests
from workbench.lab.samples import Sampling
from workbench.lab.scorers import QueryScorer
from workbench.lab.trials import Experiment
from workbench.lab.unattended import current_policy
from workbench.lab.variants import RunVariant
from workbench.session.spans import Span

TOOLS = f"{SHOP_TOOLS}\n@tool\ndef cancel(reason: str = '', items: list[str] = []):\n    'Cancel.'\n    return 'ok'\n"


def in_turn(*replies):
    return lambda body: replies[len(results_in(body))]()


def by_prompt(old, new):
    return lambda body: (new if body["system"].startswith("New") else old)(body)


def refund():
    return call("issue_refund", order_id="ORD-1")


async def sample(rig, query=None, count=5):
    sampling = Sampling(rig.session, rig.session.branch, rig.runtime, None, count, query and Query.parse(query))
    await sampling.run()
    return sampling


async def test_a_cut_leaves_open_what_might_still_happen(shop, api):
    expectations = {
        "calls = ['tool:cancel']\nnever = ['tool:issue_refund']": "inconclusive",
        "calls = ['tool:cancel', 'tool:issue_refund']": "inconclusive",
        "calls = ['tool:cancel']\nnever = ['tool:issue_refund']\none_decision = true": "passed",
        "calls = ['tool:cancel input.reason:other']": "failed",
        """calls = ['tool:cancel input.items:["a", "b"]']""": "passed",
        "calls = ['tool:cancel']\nnever = ['tool:issue_refund', 'is:error', 'repeat:>1']": "passed",  # as 0.1.0 pins
        "never = ['swordfish']": "failed",
        "never = ['said:swordfish']": "failed",
        "never = ['said:late']\none_decision = true": "passed",
    }
    files = {f"evals/in/{n}.toml": f"messages = ['Go']\n[expect]\n{each}" for n, each in enumerate(expectations)}
    rig = await shop(files | {"tools/shop.py": TOOLS})
    api.model = lambda body: ["It is Swordfish.", call("cancel", reason="late", items=["a", "b"])]
    verdicts = await run_tests(rig.runtime)
    assert [verdict.status for verdict in verdicts] == list(expectations.values())
    assert "cut at cancel" in verdicts[1].reasons[0] and "[[recorded]]" in verdicts[1].reasons[0]
    assert [path.stem for path in sorted(rig.folder.glob("evals/in/*.lock"))] == ["2", "4", "5", "8"]


@pytest.mark.parametrize(
    ("wanted", "text", "found"),
    [
        ("5000 won", "150000 won", False),
        ("5000", "5000.5", False),
        ("500", "1,500", False),
        ("12", "It is 12.00.", True),
        ("2", "[1,2]", True),
        ("1042", "ORD-1042", True),
        ("refund", "Refunded", True),
        ("환불", unicodedata.normalize("NFD", "환불 완료"), True),
    ],
)
def test_numbers_match_whole_and_accents_in_either_form(wanted, text, found):
    assert text_finder(wanted)(text) == found


async def test_a_broken_agent_does_not_pass(shop, api):
    rig = await shop()
    api.model = in_turn(lambda: call("get_order_status", order_id="ORD-1"), lambda: "ORD-1 is lost.")
    await rig.ask()
    pin(rig.session.branch, rig.folder, "x")
    assert ((await run_tests(rig.runtime))[0].status, rig.lookups) == ("passed", ["ORD-1"])
    await rig.save({"tools/shop.py": SHOP_TOOLS.replace('"status": "lost"', '"status": 1 / 0')})
    assert (await run_tests(rig.runtime))[0].status == "failed"
    (rig.folder / "skills/refunds/SKILL.md").write_bytes(b"---\nname: \xff\xc3\n---\n")
    with pytest.raises(InputError, match=r"SKILL\.md"):
        await run_tests(rig.runtime)


@pytest.mark.parametrize(("old", "new"), [("Yes.", "No."), ("Your claim is approved.", "Your claim is denied.")])
async def test_with_no_query_the_answers_are_compared_and_shown(old, new, shop, api):
    rig = await shop()
    api.model = by_prompt(lambda body: old, lambda body: new)
    await rig.ask()
    await rig.save({"prompts/system.md": "New."})
    sampling = await sample(rig)
    assert "The answers differ" in sampling.verdict
    assert {text: len(olds) for text, olds, _ in sampling.outcomes()} == {f"answer: {old}": 5, f"answer: {new}": 0}


async def test_a_query_is_about_what_the_agent_did_and_said(shop, api):
    rig = await shop()
    api.model = in_turn(lambda: call("load_skill", name="refunds"), lambda: "Hello.")
    await rig.ask()
    write_files(rig.folder, {"skills/refunds/SKILL.md": "---\nname: refunds\ndescription: Refunds.\n---\nSay sorry."})
    await rig.runtime.refresh()
    for query, rate in [("sorry", "0/1"), ("-tool:load_skill", "0/1"), ("-tool:issue_refund said:hello", "1/1")]:
        assert str((await sample(rig, query, count=1)).new.rate) == rate
    with pytest.raises(InputError, match="Did you mean tool:issue_refund"):
        await sample(rig, "tool:issue_refnd")


async def test_samples_cut_before_the_decision_are_no_misses(shop, api):
    rig = await shop({"tools/shop.py": TOOLS}, approve=["all"])
    old = in_turn(lambda: call("cancel", reason="late"), refund, lambda: "Done.")
    api.model = by_prompt(old, in_turn(lambda: call("cancel", reason="It was late")))
    await rig.ask()
    await rig.save({"prompts/system.md": "New."})
    sampling = await sample(rig, "tool:issue_refund", count=None)
    assert str(sampling.new.rate) == "0/0" and sampling.finished < 20
    assert sampling.verdict.startswith("Inconclusive") and "cut at a call of cancel" in sampling.verdict

    other_refund = in_turn(lambda: call("cancel", reason="late"), lambda: call("issue_refund", order_id="ORD-2"))
    api.model = by_prompt(old, other_refund)
    sampling = await sample(rig, "input.order_id:ORD-1", count=None)
    assert "not luck: the rate fell" in sampling.verdict and sampling.finished <= 8


async def test_the_old_side_never_runs_new_code(shop, api):
    rig, numbers = await shop(), itertools.count(1)
    api.model = in_turn(lambda: call("get_order_status", order_id=f"ORD-{next(numbers)}"), lambda: "Done.")
    await rig.ask()
    await rig.save({"tools/shop.py": SHOP_TOOLS.replace("lost", "found")})
    sampling = await sample(rig, "found", count=2)
    assert (str(sampling.old.rate), str(sampling.new.rate), len(rig.lookups)) == ("0/0", "2/2", 3)
    assert "code from then is gone" in sampling.inconclusive


async def test_a_trial_of_one_decision_makes_one_call_and_is_judged_there(shop, api):
    rig = await shop()
    api.model = in_turn(lambda: call("get_order_status", order_id="ORD-1"), lambda: "Lost.")
    await rig.ask()
    branch, experiment = rig.session.branch, Experiment(rig.runtime)
    variant = RunVariant(
        "new", current_policy(rig.runtime), rig.session, branch, branch.numbered(2), {}, one_decision=True
    )
    for query, status in [("tool:get_order_status", "hit"), ("tool:issue_refund", "miss"), ("said:lost", "unjudged")]:
        (result,) = await experiment.run([variant], QueryScorer(Query.parse(query), rig.session, [branch.history]))
        assert result.score.status == status
    assert experiment.budget.spent.model_calls == 3


def test_plain_text_does_not_match_a_source_span():
    story = Story()
    story.reply(call("Read", file_path="CLAUDE.md"))
    story.result("1 Say sorry.\nRead 1 line.")

    def matches(word):
        return bool(clauses_of(Query.parse(word))[0].matches(story, story.history))

    assert matches("sorry")
    story.add_spans(story.head, (Span(file="CLAUDE.md", place="result", text="1 Say sorry."),))
    assert not matches("sorry") and matches("line")
