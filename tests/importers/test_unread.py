"""Model output beside a list of messages is read, refused by name, or counted."""

import pytest

from tests.importers.checks import opened, write_lines
from tests.importers.test_inspect import calling, model_event
from workbench import read_runs
from workbench.errors import InputError

ASK = {"role": "user", "content": "Weather?"}
ANSWER = {"role": "assistant", "content": "Cold."}
EVENT = model_event(calling("a", "weather"), "solver", input=[ASK])
ONE_REPLY = "replies outside a list of messages: 1"


def left_out(problems):
    return [problem.partition("without its ")[2].removesuffix(" left out.") for problem in problems]


def test_a_list_of_inspect_events_is_refused_by_name(tmp_path):
    long_event = EVENT | {"input": [{"role": "user", "content": "Weather? " * 20_000}]}
    for events in [[EVENT], [{"event": "span_begin"}, EVENT], [long_event, EVENT]]:
        with pytest.raises(InputError, match="holds Inspect's events without their log"):
            opened(tmp_path, events)
        with pytest.raises(InputError, match="holds Inspect's events without their log"):
            read_runs(write_lines(tmp_path / "events.jsonl", events))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"events": [EVENT, {"event": "tool"}]}, ["records that hold no messages: 1", ONE_REPLY]),
        ({"request": {"messages": [ASK]}, "body": {"choices": [{"message": ANSWER}]}}, [ONE_REPLY]),
        ({"messages": [ASK], "response": {"candidates": [{"content": {"role": "model", "parts": []}}]}}, [ONE_REPLY]),
        ({"prompt": [ASK], "completion": "Cold."}, [ONE_REPLY]),
        ({"chosen": [ASK, ANSWER], "rejected": [ASK, ANSWER | {"content": "Warm."}]}, [ONE_REPLY]),
        ({"messages": [ASK, ANSWER], "tool_calls": [{"name": "a"}]}, ["tool calls outside a list of messages: 1"]),
        ({"messages": [ASK, ANSWER], "output": "Cold.", "last": ANSWER}, []),
        ({"messages": [ASK, calling("a", "weather")], "tool_calls": [{"name": "weather"}]}, []),
        ({"messages": [ASK], "response": {"choices": [{"message": ANSWER}]}}, []),
        ({"messages": [ASK], "expected_output": "Cold.", "output": None, "function_call": "auto"}, []),
    ],
)
def test_output_beside_the_messages_is_counted_unless_they_have_it(tmp_path, record, expected):
    assert left_out(opened(tmp_path, record).problems) == expected
    assert left_out(read_runs(tmp_path / "run.json").problems) == expected


@pytest.mark.parametrize("outputs", [["Cold.", "Bye."], [ANSWER, ANSWER | {"content": "Bye."}]])
def test_a_reply_that_the_next_request_repeats_is_not_missing(tmp_path, outputs):
    log = [{"input": [ASK], "output": outputs[0]}, {"input": [ASK, ANSWER, ASK], "output": outputs[1]}]
    assert left_out(opened(tmp_path, log).problems) == [ONE_REPLY]


def test_a_large_file_has_one_count_for_all_its_records(tmp_path):
    records = [{"prompt": [ASK | {"content": f"{n} " * 20_000}], "completion": "Cold."} for n in range(5)]
    table = read_runs(write_lines(tmp_path / "large.jsonl", records))
    assert left_out(table.problems) == ["replies outside a list of messages: 5"]
    assert left_out(table.rows[0].load().problems) == [ONE_REPLY]
