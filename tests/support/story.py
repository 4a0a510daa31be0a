"""Sessions written step by step, for tests of what reads them."""

from tests.support.api import call, text
from workbench.session.edits import fork, reused
from workbench.session.spec import AgentSpec, Skill, Tool
from workbench.session.steps import Fork, Reply, Result, Setup, User
from workbench.session.tree import Session


def skill(name, body, mode="on-demand"):
    return Skill(name=name, description=f"About {name}.", mode=mode, path=f"skills/{name}.md", body=body)


def tool(name, description="Does it.", **settings):
    definition = {"name": name, "description": description, "input_schema": {"type": "object"}}
    return Tool(definition=definition, **{"path": f"tools/{name}.py"} | settings)


SHOP = AgentSpec(
    prompt="You help a shop.",
    skills=(skill("refunds", "Check the order.\nThen refund it."),),
    tools=(tool("status", read_only=True), tool("refund")),
)


class Story(Session):
    """Each reply takes 100 tokens in and 20 out, and costs a cent."""

    def __init__(self, message="Where is ORD-7?", spec=SHOP):
        super().__init__()
        self.add(Setup(spec=spec))
        self.user(message)

    @property
    def history(self):
        return self.branch.history

    def user(self, words, **fields):
        return self.add(User(content=[text(words)], **fields))

    def reply(self, *blocks, **fields):
        content = [text(block) if isinstance(block, str) else block for block in blocks]
        usual = {
            "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn",
            "model": SHOP.model,
            "usage": {"input_tokens": 100, "output_tokens": 20},
            "cost": 0.01,
        }
        return self.add(Reply(content=content, **usual | fields))

    def result(self, content, index=0, **fields):
        return self.add(Result(content=content, index=index, **fields))

    def invocation(self, name, content="ok", scope="", **arguments):
        self.reply(call(name, **arguments), scope=scope)
        return self.result(content, scope=scope)

    def fork_after(self, step):
        return fork(self, self.branch, step.id, Fork(label="rerun"))

    def rerun_recorded(self):
        """A branch that reuses all that the main agent did after the first message."""
        steps = self.path()
        self.fork_after(steps[1])
        for step in steps[2:]:
            if step.numbered and not step.scope:
                self.add(reused(step))
