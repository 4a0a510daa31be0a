"""A session's steps and outcome, in plain lines or as JSON."""

from workbench.analysis.diff import DiffEntry
from workbench.debugger import Debugger, RunResult
from workbench.session.paths import status_of
from workbench.session.spend import Spend, compact
from workbench.session.steps import Fork, Notice, Reply, Result, Step, Stop, User, canonical
from workbench.session.tree import Branch, Session
from workbench.session.wrappers import as_typed, describe_notice
from workbench.util.json_fields import Json
from workbench.util.text import counted, one_line

EXIT_STATUS = {"done": 0, "failed": 1, "paused": 3}


def narrate(session: Session, step: Step, *, whole: bool = False) -> str | None:
    """A step's number, who acted, and what was said: on one line, unless `whole`. None for mere bookkeeping."""
    indent = "  " * step.depth

    def text(words: str) -> str:
        return words.strip().replace("\n", f"\n      {indent}") if whole else one_line(words)

    match step:
        case User():
            line = f"{'task' if step.scope else 'you'}: {text(as_typed(step))}"
            line += "".join(f" + {text(file.label)}" for file in step.files)
        case Reply():
            parts = [f"{step.model or 'model'}:", text(step.text)]
            parts += [f"→ {call.name} {text(canonical(call.input).decode())} ({call.id})" for call in step.calls]
            line = " ".join(part for part in parts if part)
        case Result():
            call = session.call_of(step)
            name = call.name if call else "?"
            if session.has_inferred_error(step):
                line = f"~✗ {name} (inferred error): {text(step.text)}"
            else:
                line = f"{'✗' if step.is_error else '✓'} {name}: {text(step.text)}"
        case Notice():
            kind, name = describe_notice(step)
            line = f"{kind}: {text(name)}"
        case Stop() if step.reason == "released":
            line = step.message
        case Stop():
            line = f"{'failed' if step.failed else 'paused'}: {text(step.message)}"
        case Fork():
            line = f"fork: {step.label or 'another branch'}"
        case _:
            return None
    number = step.number if step.numbered else ""
    origin = "" if step.origin == "live" else f" [{step.origin}]"
    effects = _effects(step) if isinstance(step, Result) else []
    return f"\n       {indent}".join([f"{number:>4} {indent}{line}{origin}", *effects])


def _effects(result: Result) -> list[str]:
    """The files that a call changed in the sandbox, and the writes that make its result doubtful."""
    lines = [f"note: {one_line(note, 300)}" for note in result.state_notes]
    if result.files:
        lines.append(one_line("in the sandbox: " + ", ".join(f"{file.change} {file.path}" for file in result.files)))
    return lines


def totals(spend: Spend) -> str:
    """The model calls, tokens and cost of a run, on one line."""
    return f"{counted(spend.model_calls, 'model call')} · {compact(spend.tokens)} tokens · cost {spend.dollars}"


def recorded_decision(debugger: Debugger, branch: Branch) -> DiffEntry | None:
    """What the model did before, where a rerun has stopped at a call with no recorded result."""
    history = branch.history
    _, stop = status_of(history.steps)
    if stop is None or stop.index is None or not any(fork.resend for fork in history.forks):
        return None
    return debugger.recorded_decision(history.batches[stop.scope][stop.index], branch=branch)


def _decision_json(before: DiffEntry | None) -> Json | None:
    if before is None:
        return None
    if before.invocation is None:
        return {"answer": before.text}
    return {"name": before.invocation.call.name, "input": before.invocation.call.input}


def run_json(debugger: Debugger, result: RunResult) -> Json:
    """The JSON document of `run`, `resume`, `replay`, `rerun`, `edit` and `fork`."""
    stop, spend = result.stop, result.spend
    reason = None
    if stop:
        reason = f"{stop.code}: {stop.message}"
    elif result.status != "done":
        reason = "stepped"
    return {
        "status": result.status,
        "reason": reason,
        "stop": stop.code if stop else None,
        "answer": result.answer,
        "session": str(result.file.absolute()) if result.file else None,
        "branch": debugger.branch_number(result.branch),
        "branches": len(debugger.session.branches),
        "calls": result.calls,
        "before": _decision_json(recorded_decision(debugger, result.branch)),
        "tokens": {"input": spend.input_tokens, "output": spend.output_tokens},
        "cost": None if spend.unpriced else spend.cost,
        "problems": debugger.session.problems,
    }
