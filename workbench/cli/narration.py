"""A session's steps and outcome, in plain lines or as JSON."""

from pathlib import Path

from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of, status_of
from workbench.session.spend import compact
from workbench.session.steps import Fork, Notice, Reply, Result, Step, Stop, User, canonical
from workbench.session.tree import Session
from workbench.util.json_fields import Json
from workbench.util.text import one_line

EXIT_STATUS = {"done": 0, "failed": 1, "paused": 3}


def narrate(session: Session, step: Step, *, whole: bool = False) -> str | None:
    """A step's number, who acted, and what was said: on one line, unless `whole`."""

    def text(words: str) -> str:
        return words.strip().replace("\n", "\n      " + "  " * step.depth) if whole else one_line(words)

    match step:
        case User():
            line = f"{'task' if step.scope else 'you'}: {text(step.text)}"
        case Reply():
            calls = (f"→ {call.name} {text(canonical(call.input).decode())} ({call.id})" for call in step.calls)
            line = " ".join(filter(None, [f"{step.model or 'model'}:", text(step.text), *calls]))
        case Result():
            call = session.call_of(step)
            line = f"{'✗' if step.is_error else '✓'} {call.name if call else '?'}: {text(step.text)}"
        case Notice():
            line = f"{'summary' if step.restarts else 'note'}: {text(step.text)}"
        case Stop() if step.reason == "released":
            line = step.message
        case Stop():
            line = f"{'failed' if step.failed else 'paused'}: {text(step.message)}"
        case Fork():
            line = f"fork: {step.label or 'another branch'}"
        case _:
            return None
    origin = f" [{step.origin}]" if step.origin != "live" else ""
    return f"{step.number if step.numbered else '':>4} {'  ' * step.depth}{line}{origin}"


def totals(session: Session) -> str:
    spend = session.branch.history.spend
    return f"{spend.model_calls} model calls · {compact(spend.tokens)} tokens · cost {spend.dollars}"


def outcome(session: Session, source: Path | None = None) -> Json:
    """The JSON document of `run`, `resume`, `replay` and `rerun`."""
    history = session.branch.history
    status, stop = status_of(history.steps)
    file = session.file or source
    return {
        "status": status,
        "reason": f"{stop.code}: {stop.message}" if stop else None if status == "done" else "stepped",
        "stop": stop.code if stop else None,
        "answer": answer_of(history.steps) if status == "done" else "",
        "session": str(file.absolute()) if file else None,
        "branch": session.branches.index(session.branch) + 1,
        "branches": len(session.branches),
        "calls": [call_json(invocation) for invocation in history.invocations],
        "tokens": {"input": history.spend.input_tokens, "output": history.spend.output_tokens},
        "cost": None if history.spend.unpriced else history.spend.cost,
        "problems": session.problems,
    }


def call_json(invocation: ToolInvocation) -> Json:
    call, result = invocation.call, invocation.result
    return {
        "id": call.id,
        "name": call.name,
        "input": call.input,
        "result": result.text if result else None,
        "is_error": result.is_error if result else False,
        "origin": (result or call.reply).origin,
        "step": (result or call.reply).number,
        "agent": invocation.spec.name,
    }
