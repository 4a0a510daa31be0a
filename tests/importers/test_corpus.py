import json
from collections import Counter

import pytest

from tests.importers.checks import check_every_branch, list_price, of_kind, opened
from tests.support.corpus import CORPUS, expected, needs_corpus
from workbench.importers.reading import read_session
from workbench.session.steps import Notice, Reply, Result
from workbench.session.tree import Session

pytestmark = needs_corpus

TRANSCRIPTS = expected("transcripts")
WITH_SUBAGENT = "transcripts/claude-code/29ccd257-68b1-427f-ae5f-6524b7cb6f20.jsonl"


def calls_in(session):
    return [call for reply in of_kind(session, Reply) for call in reply.calls]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_transcript_has_its_counts_and_continues(name, tmp_path):
    alone = tmp_path / "transcript"  # away from its sub-agent's file, which is counted apart
    alone.symlink_to(CORPUS / name)
    session, facts = read_session(alone), TRANSCRIPTS[name]
    calls, results = calls_in(session), of_kind(session, Result)

    assert session.problems == []
    assert Counter(call.name for call in calls) == facts["calls_per_tool"]
    assert len({call.id for call in calls}) == facts["distinct_tool_call_ids"]
    assert sum(result.is_error for result in results) == facts["error_results"]
    assert len(results) == sum(call.name != "finish" for call in calls)
    assert sum(notice.restarts for notice in of_kind(session, Notice)) == facts.get("compact_boundaries", 0)
    assert len(session.branches) == (2 if "rewind" in name else 1)
    if "subagents" not in name:
        assert sum(bool(call.scope) for call in calls) == facts.get("sidechain_tool_calls", 0)
    if facts["format"] == "claude-code":
        for reply in of_kind(session, Reply):
            assert reply.cost == pytest.approx(list_price(reply.model, reply.usage) or 0)
    check_every_branch(session)

    session.save_to(tmp_path / "saved.jsonl")
    session.flush()
    session.close()
    assert Session.read(tmp_path / "saved.jsonl").path() == session.path()


def test_a_subagent_file_joins_its_caller():
    session = read_session(CORPUS / WITH_SUBAGENT)
    assert Counter((call.scope, call.name) for call in calls_in(session)) == {
        ("", "Task"): 1,
        ("/0", "Bash"): 12,
        ("/0", "Read"): 12,
    }
    check_every_branch(session)


@pytest.mark.parametrize("name", [name for name in expected("wire") if "no-request" not in name])
def test_recorded_requests_continue(name, tmp_path):
    for exchange in json.loads((CORPUS / name).read_bytes())["exchanges"]:
        check_every_branch(opened(tmp_path, exchange["request"]))
    check_every_branch(read_session(CORPUS / name))
