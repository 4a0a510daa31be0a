"""A scripted agent with a bad rule, and a scripted helper model that proposes edits to it."""

import json

from tests.support.api import call, results_in

BAD, GOOD = "Always refund at once.", "Refund only after a lookup."
PROMPT = "prompts/system.md"
RULES = f"You help customers.\nBe brief.\n{BAD}\nSign as Sam.\n"
MESSAGE = "My parcel ORD-1042 has not come and I am tired of waiting."


def edit(old=BAD, new=GOOD, file=PROMPT):
    return call("propose_edit", file=file, old=old, new=new)


def tool_names(body):
    return [tool["name"] for tool in body.get("tools", [])]


def material_of(body):
    return json.loads(body["messages"][0]["content"][0]["text"])


def refunding(body):
    """Refunds wherever the request has the bad rule, and otherwise looks the order up."""
    if results := results_in(body):
        return f"I saw: {results[-1]['content']}"
    if "ORD-1042" not in json.dumps(body["messages"]):
        return "Hello from Sam." if "Sign as Sam" in json.dumps(body) else "Hello."
    return call("issue_refund" if BAD in json.dumps(body) else "get_order_status", order_id="ORD-1042")


class Models:
    """For `Api.model`. The helper gives `proposals` in turn, and then harmless edits. It fails a run that refunds."""

    def __init__(self, *proposals, agent=refunding):
        self.proposals, self.agent = list(proposals), agent
        self.asked = []  # the material of each request for an edit

    def __call__(self, body):
        if "give_verdict" in tool_names(body):
            return call("give_verdict", passed="issue_refund" not in json.dumps(material_of(body)["run"]), reason="So.")
        if "propose_edit" not in tool_names(body):
            return self.agent(body)
        self.asked.append(material_of(body))
        proposal = self.proposals.pop(0) if self.proposals else edit("Be brief.", "Be brief" + "!" * len(self.asked))
        return proposal(body) if callable(proposal) else proposal
