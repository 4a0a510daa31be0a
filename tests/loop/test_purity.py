import builtins
import io
import os
import pickle
from dataclasses import fields

from tests.support.api import call
from workbench.lab.rerun import fork_to_rerun
from workbench.loop.actions import AskModel, Wait
from workbench.loop.decide import next_action


async def test_next_action_reads_no_file_and_adds_no_step(api, shop, monkeypatch):
    rig = await shop({"skills/refunds/rules.md": "Old."}, ["all"])
    script = [call("load_skill", name="refunds", file="rules.md"), call("issue_refund", order_id="ORD-1"), "Done."]
    api.say(*script, *script)
    await rig.ask()
    fork_to_rerun(rig.session, rig.session.branch, rig.history.replies[1, ""][0])

    def touched(*arguments, **_):
        raise AssertionError(f"next_action touched {arguments}")

    actions = []
    while not actions or not isinstance(actions[-1], Wait):
        (rig.folder / "skills/refunds/rules.md").write_text(f"Version {len(actions)}.")
        policy, steps = rig.runner.policy, len(rig.session.steps)
        with monkeypatch.context() as patch:
            for module, name in [(builtins, "open"), (io, "open"), (os, "open"), (os, "stat"), (os, "scandir")]:
                patch.setattr(module, name, touched)
            actions.append(next_action(rig.session, rig.session.branch, policy, 0))
        assert len(rig.session.steps) == steps
        await rig.run("action")
    last_ask = [action for action in actions if isinstance(action, AskModel)][-1]
    assert [splice.new for splice in last_ask.spec.splices] == [f"Version {actions.index(last_ask)}."]


async def test_a_policy_is_plain_data(shop):
    policy = (await shop()).runner.policy
    assert not any(callable(getattr(policy, field.name)) for field in fields(policy))
    assert pickle.loads(pickle.dumps(policy)) == policy
