"""The example's tests, for a newcomer with no key."""

from pathlib import Path

from tests.support.agents import workbench, write_files
from workbench import Debugger
from workbench.agent.example import copy_example


def test_a_checkout_offers_the_examples_questions():
    assert "Refund order #1042" in Debugger(Path(__file__).parents[2]).example_questions()


async def test_the_example_passes_with_no_warning_and_offline_says_once_what_to_do(tmp_path):
    copy_example(tmp_path)
    printed = workbench(tmp_path, "test", "--offline", status=1).stdout
    assert printed.count("has not passed a live run") == 4 and printed.count("`workbench test --model offline`") == 1
    async with Debugger(tmp_path, model="offline") as debugger:
        assert [(each.status, each.warnings) for each in await debugger.test()] == [("passed", [])] * 4


async def test_the_stand_in_plays_a_user(tmp_path):
    copy_example(tmp_path)
    test = 'user = "You want to know where order ORD-1042 is."\nexpect.calls = ["tool:get_order_status"]'
    async with Debugger(write_files(tmp_path, {"evals/t.toml": test}), model="offline") as debugger:
        [verdict] = await debugger.test("t")
    assert verdict.status == "passed" and "sending `user` once" in verdict.warnings[0]


async def test_a_pass_on_the_stand_in_keeps_a_models_lock(api, tmp_path):
    write_files(
        tmp_path, {"prompts/system.md": "Help.", "evals/t.toml": 'messages = ["Hi"]\nexpect.never = ["said:oops"]'}
    )
    api.model = lambda body: "Hello."
    for model in ("", "offline"):
        async with Debugger(tmp_path, model=model) as debugger:
            assert (await debugger.test())[0].status == "passed"
    assert Debugger(tmp_path).test_offline()[0].status == "passed"
