from tests.importers.checks import check_every_branch, continued, of_kind, opened, outline
from workbench.session.steps import Reply, Setup

ASK = {"source": "user", "message": "Weather?"}
ANSWER = {"source": "agent", "message": "Sunny."}


def trajectory(*steps, **fields):
    return {"schema_version": "ATIF-v1.8", "agent": {"name": "scout", "model_name": "m"}, "steps": steps, **fields}


def calling(*results, **fields):
    call = {"tool_call_id": "a", "function_name": "look", "arguments": {}}
    return {"source": "agent", "message": "", "tool_calls": [call], "observation": {"results": results}, **fields}


def test_a_step_holds_a_reply_and_its_results(tmp_path):
    metrics = {"prompt_tokens": 10, "completion_tokens": 2, "cached_tokens": 6, "cost_usd": 0.5}
    step = calling({"source_call_id": "a", "content": "sun"}, {"content": "The screen."}, metrics=metrics)
    session = opened(tmp_path, trajectory({"source": "System", "message": "Be brief."}, ASK, {"source": "?"}, step))
    assert outline(session.path()) == "setup user reply result notice"
    assert session.problems == ["run.json, step 3 is damaged and was skipped: its source is not system, user or agent"]
    (reply,) = of_kind(session, Reply)
    assert (reply.usage, reply.cost) == ({"input_tokens": 4, "output_tokens": 2, "cache_read_input_tokens": 6}, 0.5)
    assert continued(session)["system"] == "Be brief."


def test_embedded_subagents_nest_and_a_named_path_is_not_opened(tmp_path):
    inner = [trajectory(ASK, ANSWER, trajectory_id=name) for name in ("asked", "unasked")]
    delegated = calling({"source_call_id": "a", "subagent_trajectory_ref": [{"trajectory_id": "asked"}]})
    by_path = calling({"source_call_id": "a", "subagent_trajectory_ref": [{"trajectory_path": "run.json"}]})
    session = opened(tmp_path, trajectory(ASK, delegated, by_path, subagent_trajectories=inner))
    assert outline(session.path()) == "setup user reply /0:user /0:setup /0:reply result reply result"
    assert of_kind(session, Setup)[1].spec.name == "scout"
    assert session.branches[1].fork.label == "sub-agent unasked"
    check_every_branch(session)


def test_a_replacing_boundary_restarts_the_history_only_where_something_follows(tmp_path):
    boundary = {"source": "system", "message": "Summed up.", "extra": {"context_management": {"boundary": "replace"}}}
    assert "Sunny." not in str(continued(opened(tmp_path, trajectory(ASK, ANSWER, boundary, ASK))))
    assert "Sunny." in str(continued(opened(tmp_path, trajectory(ASK, ANSWER, boundary))))
