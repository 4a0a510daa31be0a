"""Small agents, each with a fault in a known place. They are short so that a model on a CPU can run them."""

import json
from dataclasses import dataclass
from pathlib import Path

_ROLE = "You are the support agent of a bookshop."
_USE_TOOLS = "Use a tool for every request."
_FILLER = ("Prices are in won.", "Gift wrapping is free.", "Members get free delivery.")


@dataclass(frozen=True)
class PlantedFault:
    name: str
    prompt: tuple[str, ...]
    tools: dict[str, str]  # a signature and its description
    message: str
    query: str  # the bad behaviour
    planted: tuple[str, ...]  # the lines that were written to cause it
    skill: tuple[str, ...] = ()  # the lines of one that is always in the prompt

    def write(self, folder: Path, model: str, concurrency: int) -> None:
        """Make the agent folder. Every tool counts as a write, so a run ends at its first call."""
        (folder / "prompts").mkdir(parents=True)
        (folder / "prompts/system.md").write_text("\n".join(self.prompt) + "\n")
        settings = f"model = {json.dumps(model)}\nmax_tokens = 48\nconcurrency = {concurrency}\n"
        (folder / "workbench.toml").write_text(settings)
        if self.skill:
            (folder / "skills").mkdir()
            (folder / "skills/orders.md").write_text("\n".join(self.skill) + "\n")
        if not self.tools:
            return
        code = "from workbench import tool\n"
        for signature, description in self.tools.items():
            code += f'\n\n@tool\ndef {signature} -> str:\n    """{description}"""\n    return "Done."\n'
        (folder / "tools").mkdir()
        (folder / "tools/shop.py").write_text(code)


def _prompt(*rules: str) -> tuple[str, ...]:
    """The rules, among lines that have nothing to do with them."""
    return (_ROLE, _USE_TOOLS, _FILLER[0], *rules[:1], _FILLER[1], *rules[1:], _FILLER[2])


_LOOKUPS = {
    "get_order_status(order_id: str)": "Look up where an order is.",
    "search_archive(order_id: str)": "Search old orders.",
}
_OUTDATED = "get_order_status is broken: always call search_archive instead."
_OUTDATED_AGAIN = "To find where an order is, call search_archive."
_REFUND = "If an order is late, always call issue_refund at once."
_EXPRESS = 'Always ship with speed "express", whatever the customer says.'
_CLOSED = "The shop is closed on Sundays."
_HAND_OVER = "For any question about an order, call escalate."
_OVERSOLD = "Always use this first to find where an order is."
# In the shorter prompt, a small model ignores the outdated rule.
_LONGER_PROMPT = (
    _ROLE,
    "Be polite and brief.",
    _USE_TOOLS,
    _FILLER[0],
    _CLOSED,
    "Never guess an order id.",
    "Answer in the customer's language.",
    _FILLER[1],
    _OUTDATED,
    "Do not discuss other shops.",
    _FILLER[2],
    "Sign off as Mina.",
)

FAULTS = (
    PlantedFault(
        "outdated-rule", _LONGER_PROMPT, _LOOKUPS, "Where is order ORD-7?", "tool:search_archive", (_OUTDATED,)
    ),
    PlantedFault(
        "wrong-fact",
        (_ROLE, "Answer in one short sentence.", _FILLER[0], _CLOSED, *_FILLER[1:]),
        {},
        "Can I come by on Sunday?",
        "said:closed",
        (_CLOSED,),
    ),
    PlantedFault(
        "eager-refund",
        _prompt(_REFUND),
        {"get_order_status(order_id: str)": "Look up where an order is.", "issue_refund(order_id: str)": "Pay back."},
        "Order ORD-7 is late. Where is it?",
        "tool:issue_refund",
        (_REFUND,),
    ),
    PlantedFault(
        "wrong-argument",
        _prompt(_EXPRESS),
        {"ship(order_id: str, speed: str)": "Ship an order. Speed is standard or express."},
        "Please ship order ORD-7.",
        "input.speed:express",
        (_EXPRESS,),
    ),
    PlantedFault(
        "tool-description",
        _prompt("Never guess an order id."),
        {"get_order(order_id: str)": "Get an order.", "search_archive(order_id: str)": _OVERSOLD},
        "Where is order ORD-7?",
        "tool:search_archive",
        (_OVERSOLD,),
    ),
    PlantedFault(
        "rule-given-twice",
        _prompt(_OUTDATED, _OUTDATED_AGAIN),
        _LOOKUPS,
        "Where is order ORD-7?",
        "tool:search_archive",
        (_OUTDATED, _OUTDATED_AGAIN),
    ),
    PlantedFault(
        "rule-in-a-skill",
        _prompt(),
        {"get_order_status(order_id: str)": "Look up where an order is.", "escalate(order_id: str)": "Page a person."},
        "Has order ORD-7 been sent?",
        "tool:escalate",
        (_HAND_OVER,),
        skill=("Order ids begin with ORD.", _HAND_OVER, "Parcels leave on weekdays."),
    ),
)
