import asyncio
import json
import threading

import pytest

from tests.support.api import Raw, Say, call, error, text, thinking
from tests.support.rig import until
from workbench.loop.observer import RunObserver
from workbench.providers.prices import cost_of
from workbench.session.edits import shorten_oldest_results
from workbench.session.paths import answer_of, status_of


@pytest.mark.parametrize(("cut", "cause"), [("eof", "ended before"), ("drop", "dropped"), ("error", "overloaded")])
async def test_a_cut_stream_is_no_answer_and_a_retry_repeats_nothing(cut, cause, api, shop):
    rig = await shop({"workbench.toml": "api_retries = 0"}, approve=["all"])
    api.say(Say([text("Half a"), call("issue_refund", order_id="ORD-1")], cut=cut), "Whole.")
    stop = await rig.ask()
    assert stop.failed and cause in stop.message and stop.partial == "Half a"
    assert rig.ledger == []
    assert await rig.run() is None
    assert api.requests[1] == api.requests[0]
    assert answer_of(rig.history.steps) == "Whole."


async def test_transient_errors_are_retried_in_view(api, shop):
    rig, heard = await shop(), []
    rig.runner.observer.on_retry = heard.append
    api.say(
        error(529, "overloaded_error", "Busy", retry_after="0"), error(429, "rate_limit_error", "Slow", retry_after="0")
    )
    assert await rig.ask() is None
    assert ["529" in heard[0], "429" in heard[1]] == [True, True]
    assert rig.history.steps[-1].retries == tuple(heard)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(401, "authentication_error", "bad key dummy-key-for-tests"), "Check the API key"),
        (error(429, "rate_limit_error", "Cap", retry_after="3600"), "wait 3600s"),
        (error(500, "api_error", "No", x_should_retry="false"), "500"),
        (Raw("<html>Welcome</html>", content_type="text/html"), "not a message"),
    ],
)
async def test_what_a_retry_cannot_mend_fails_at_once_and_names_the_cause(answer, said, api, shop):
    rig = await shop()
    api.say(answer)
    stop = await rig.ask()
    assert stop.failed and said in stop.message and len(api.requests) == 1
    assert "dummy-key-for-tests" not in rig.session.file.read_text()


async def test_an_unreachable_server_is_named(api, shop):
    rig = await shop({"workbench.toml": "api_retries = 0"})
    api.stop()
    assert f"Cannot reach {api.url}" in (await rig.ask()).message


async def test_the_wait_before_a_retry_can_be_cancelled(api, shop):
    rig, heard = await shop(), []
    rig.runner.observer.on_retry = heard.append
    api.say(error(429, "rate_limit_error", "Slow", retry_after="50"))
    running = asyncio.create_task(rig.ask())
    await until(lambda: heard)
    running.cancel()
    await asyncio.wait([running])
    assert status_of(rig.history.steps)[1].reason == "cancelled"
    assert await asyncio.wait_for(rig.run(), 30) is None  # and not after the rest of the 50 seconds


async def test_text_and_thinking_stream_before_the_reply_is_done(api, shop):
    class Listener(RunObserver):
        def on_delta(self, kind, words):
            heard[kind] += words

    rig, gate, heard = await shop(), threading.Event(), {"text": "", "thinking": ""}
    rig.runner.observer = Listener()
    api.say(Say([thinking("Hmm."), text("안녕하세요, a long enough reply 🙂")], gate=gate))
    running = asyncio.create_task(rig.ask())
    await until(lambda: heard == {"thinking": "Hmm.", "text": "안녕하세요, a long enough reply 🙂"})
    assert not running.done()
    gate.set()
    await running
    assert api.requests[0]["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert api.requests[0]["cache_control"] == {"type": "ephemeral"}


async def test_a_call_cut_off_by_max_tokens_never_runs_and_going_on_gives_more_room(api, shop):
    rig = await shop(approve=["all"])
    api.say(Say([text("Refunding."), call("issue_refund", order_id="ORD-1")], "max_tokens"))
    assert (await rig.ask()).reason == "max_tokens"
    assert await rig.run() is None
    assert rig.ledger == []
    assert api.requests[1] == api.requests[0] | {"max_tokens": 2 * api.requests[0]["max_tokens"]}


@pytest.mark.parametrize("reason", ["refusal", "model_context_window_exceeded", "schema_enforcement_failed", "novel"])
async def test_other_stop_reasons_pause_by_name_and_a_new_message_still_works(reason, api, shop):
    rig = await shop(approve=["all"])
    api.say(Say([text("Partly"), call("issue_refund", order_id="ORD-1")], reason))
    assert (await rig.ask()).code == reason
    assert await rig.ask("Something else.") is None
    assert rig.ledger == []
    assert ("Partly" in json.dumps(api.requests[1])) == (reason in ("model_context_window_exceeded", "novel"))


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}


async def test_a_paused_turn_goes_back_unchanged_a_bounded_number_of_times(api, shop):
    rig = await shop({"workbench.toml": "[limits]\nmodel_calls = 3"})
    api.model = lambda body: Say([SEARCH | {"id": f"srvtoolu_{len(api.requests)}"}], "pause_turn")
    assert (await rig.ask()).reason == "model_calls"
    assert api.requests[1]["messages"][-1] == {"role": "assistant", "content": [SEARCH]}
    api.say("Fine.")
    assert await rig.ask("Leave it.") is None


async def test_a_server_call_that_is_never_resolved_does_not_poison_the_history(api, shop):
    rig = await shop()
    api.say([SEARCH, call("get_order_status", order_id="ORD-1")], "Found.")
    await rig.ask()
    assert SEARCH in api.requests[1]["messages"][1]["content"]
    assert await rig.ask("More.") is None


async def test_empty_and_unknown_content_is_kept_and_the_request_stays_valid(api, shop):
    rig, novel = await shop(), {"type": "hologram", "frames": [1, None]}
    api.say([], [text(" \n"), novel], [thinking()])
    for _ in range(4):
        assert await rig.ask() is None
    assert [m["content"] for m in api.requests[-1]["messages"] if m["role"] == "assistant"] == [[novel]]


async def test_thinking_that_the_api_rejects_is_dropped_and_the_call_made_again(api, shop):
    rig = await shop()
    api.say([thinking(), "One."], error(400, "invalid_request_error", "The block is bound to a different conversation"))
    await rig.ask()
    assert await rig.ask() is None
    assert ["signature" in json.dumps(body) for body in api.requests] == [False, True, False]


async def test_a_prompt_that_is_too_long_can_go_on_with_the_oldest_results_shortened(api, shop):
    rig = await shop()
    api.say(*[call("get_order_status", order_id=letter * 5000) for letter in "ab"])
    api.say(error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8"))
    assert (await rig.ask()).reason == "prompt_too_long"
    shorten_oldest_results(rig.session, rig.session.branch)
    assert await rig.run() is None
    older, newer = (m["content"][0]["content"] for m in api.requests[-1]["messages"][2::2])
    assert "[Shortened" in older and len(older) < 600 and len(newer) > 5000
    assert len(rig.results[0].text) > 5000


def test_prices_count_the_cache_and_are_unknown_rather_than_zero():
    usage = {"input_tokens": 1_000_000, "output_tokens": 1_000_000, "cache_read_input_tokens": 1_000_000}
    assert cost_of("claude-sonnet-5-6", usage) == pytest.approx(2 + 10 + 0.1)
    assert cost_of("no-such-model", usage) is None
