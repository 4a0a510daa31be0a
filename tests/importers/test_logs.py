"""Files of many records: separate runs, and logs of requests and responses."""

import pytest

from tests.importers.checks import check_every_branch, of_kind, outline, write_lines
from tests.importers.test_messages import ANSWER, ASK, results, uses
from workbench import Debugger
from workbench.analysis.stats import collect
from workbench.importers.reading import read_session
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply

RUN = [ASK, uses("a"), results("a"), ANSWER]


@pytest.fixture
def log(tmp_path):
    return lambda *records: read_session(write_lines(tmp_path / "log.jsonl", records))


def request(name, messages):
    return {"model": name, "system": f"Prompt {name}", "messages": messages}


@pytest.mark.parametrize(
    "records",
    [
        [request(name, RUN) for name in "abc"],
        [request("a", RUN)] * 3,
        [request("a", RUN[:3])] * 3,
        [request("a", RUN), request("b", [*RUN, ANSWER]), request("c", [*RUN, ANSWER, ANSWER])],
        [RUN] * 3,
    ],
)
def test_runs_that_went_the_same_way_are_all_kept(log, records):
    session = log(*records)
    stats = collect([session])
    assert (len(session.branches), stats.runs, stats.tools["look"].calls, stats.tools["look"].results) == (3, 3, 3, 3)


def test_each_reply_keeps_the_setup_of_its_request(log):
    retried = request("b", RUN[:3])
    session = log(request("a", RUN[:1]), retried, retried, request("c", [*RUN, ASK]))
    builder = RequestBuilder(session)
    sent = [builder.sent_for(reply) for reply in of_kind(session, Reply)] + [builder.build(session.path())]
    assert [(each.model, each.data["system"]) for each in sent] == [(name, f"Prompt {name}") for name in "abc"]
    assert len(session.branches) == 1


def anthropic(message):
    return message | {"type": "message", "usage": {"input_tokens": 10}}


def openai(message):
    return {"choices": [{"message": message}], "usage": {"prompt_tokens": 10}}


@pytest.mark.parametrize("respond", [anthropic, openai])
@pytest.mark.parametrize("together", [False, True])
def test_responses_answer_the_request_before_them(log, respond, together):
    pairs = [(request("a", RUN[:1]), respond(RUN[1])), (request("b", RUN[:3]), respond(ANSWER))]
    records = [{"request": asked, "response": said} for asked, said in pairs] if together else [*pairs[0], *pairs[1]]
    session = log(*records)
    assert (session.problems, outline(session.steps.values())) == ([], "setup user reply result setup reply")
    assert collect([session]).usage.input_tokens == 20
    check_every_branch(session)


def test_a_response_without_a_request_is_a_branch(log):
    session = log(request("a", [ASK]), anthropic(ANSWER), anthropic(ANSWER))
    assert [outline(branch.path()) for branch in session.branches] == ["setup user reply", "fork setup reply"]


def test_responses_to_overlapping_requests_are_not_guessed_at(log):
    def asked(question):
        return request("a", [{"role": "user", "content": question}])

    def said(answer):
        return anthropic(ANSWER | {"content": [{"type": "text", "text": answer}]})

    overlapping = [asked("France?"), asked("Japan?"), said("Paris"), said("Tokyo")]
    session = log(asked("This one fails."), asked("Peru?"), said("Lima"), *overlapping, asked("Italy?"), said("Rome"))
    runs = [[step.text for step in branch.path() if step.numbered] for branch in session.branches]
    assert runs == [["This one fails."], ["Peru?", "Lima"], ["France?"], ["Japan?"], ["Italy?", "Rome"]]
    (problem,) = session.problems
    assert "overlapping requests" in problem and "2 left out" in problem


@pytest.mark.parametrize("prompt", ["", "Be brief."])
def test_a_rerun_says_when_the_log_lacks_a_system_prompt(tmp_path, prompt):
    file = write_lines(tmp_path / "log.jsonl", [{"system": prompt, "messages": RUN}])
    warnings = Debugger(file, agent=tmp_path).source_warnings()
    assert ["no system prompt" in warning for warning in warnings] == ([] if prompt else [True])


def test_side_calls_between_its_requests_do_not_split_a_conversation(log):
    title = request("small", [{"role": "user", "content": "Name this chat."}])
    longer = [*RUN[:3], uses("b"), results("b")]
    session = log(request("a", RUN[:1]), title, request("a", RUN[:3]), title, request("a", longer))
    assert (len(session.branches), collect([session]).tools["look"].calls) == (2, 2)


def test_each_record_keeps_its_own_plain_fields(log, tmp_path):
    extra = {"api_key": "k", "notes": "x" * 201, "huge": 10**30, "info": {"a": 1}, "metadata": {"split": "dev"}}
    session = log(*({"task_id": number, "reward": 0.0, "traj": RUN} | extra for number in range(2)))
    expected = [{"task_id": number, "reward": 0.0, "split": "dev"} for number in range(2)]
    assert [setup.meta for setup in session.setups] == expected
    session.save_to(tmp_path / "saved.jsonl")
    session.flush()
    session.close()
    assert [setup.meta for setup in read_session(tmp_path / "saved.jsonl").setups] == expected


def test_records_and_calls_that_are_not_understood_are_counted(log):
    unknown = {"role": "assistant", "content": [{"type": "functionCall"}], "toolCalls": [{}, {}]}
    assert log({"traj": [ASK, unknown]}, {"traj": "lost"}).problems == [
        "log.jsonl was read without its records that hold no messages: 1 left out.",
        "log.jsonl was read without its tool calls in an unknown form: 3 left out.",
    ]
