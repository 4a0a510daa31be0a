"""`rerun` and `why`."""

from pathlib import Path
from typing import Any, Literal

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.lab import DEFAULT_WHY_BUDGET

_query_option = click.option("--query", metavar="QUERY", help="What to count. Default: repeating the original run.")


class _SampleCount(click.IntRange):
    name = "number or auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return "auto" if value == "auto" else super().convert(value, param, ctx)


@click.command(
    epilog=example(
        "workbench rerun run.jsonl",
        "workbench rerun run.jsonl --tools live --model recorded",
        'workbench rerun run.jsonl --samples auto --query "repeat:>1"',
        "workbench rerun run.jsonl --watch 0.50",
    )
)
@options.session_argument
@click.option(
    "--from", "number", type=int, metavar="STEP", help="Default: the first model call that today's files change."
)
@click.option("--tools", type=click.Choice(["recorded", "live"]), default="recorded", help="Who answers the calls.")
@click.option("--model", default="", metavar="ID|recorded", help="Another model, or the recorded replies.")
@click.option(
    "--samples",
    type=_SampleCount(1, 1000),
    metavar="N|auto",
    help="Run the old and the new setup N times each, or until it can tell whether they differ.",
)
@_query_option
@options.budget_option
@options.user_option
@click.option("--watch", metavar="BUDGET", help="Rerun on every save, up to dollars (0.50) or model calls (40).")
@options.agent_option
@options.save_option
@options.break_option
@options.approve_option
@options.branch_option
@options.json_option
def rerun(
    session_file: Path,
    number: int | None,
    tools: Literal["recorded", "live"],
    model: str,
    samples: int | Literal["auto"] | None,
    query: str | None,
    budget: str | None,
    user: Literal["recorded", "model"] | None,
    watch: str | None,
    folder: Path,
    save: Path | None,
    breaks: tuple[str, ...],
    approve: tuple[str, ...],
    branch: int | None,
    as_json: bool,
) -> None:
    """Run again with today's files and recorded results."""
    from workbench.cli import findings, headless
    from workbench.cli.opening import open_debugger
    from workbench.debugger.findings import Budget

    replies: Literal["recorded", "live"] = "recorded" if model == "recorded" else "live"
    if samples and (watch or tools == "live" or replies == "recorded"):
        raise click.UsageError("--samples asks the model and uses recorded tools, and does not go with --watch.")
    if query and not samples:
        raise click.UsageError("--query goes with --samples.")
    if budget and not samples:
        raise click.UsageError("--budget goes with --samples. A watch takes its budget as --watch BUDGET.")
    watch_budget = Budget.parse(watch) if watch else None
    live_model = model if replies == "live" else ""

    async def work() -> int:
        debugger = open_debugger(session_file, folder, model=live_model, save=save, approve=approve, breakpoints=breaks)
        async with debugger:
            chosen = debugger.get_branch(branch)
            await headless.prepare(debugger, chosen, asks_model=replies == "live", reruns=tools == "recorded")
            if samples:
                count = None if samples == "auto" else samples
                sampling = debugger.plan_samples(
                    count, query=query or "", start=number, budget=budget, user=user or "model", branch=chosen
                )
                return await findings.run_samples(debugger, sampling, as_json=as_json)
            debugger.observer = headless.Narrator(debugger.session)
            if watch_budget:
                rounds = debugger.watch(
                    watch_budget, branch=chosen, start=number, tools=tools, replies=replies, user=user or "ask"
                )
                return await headless.finish(
                    debugger, findings.follow_watch(debugger, watch_budget, rounds), as_json=as_json
                )
            rerunning = debugger.rerun(branch=chosen, start=number, tools=tools, replies=replies, user=user or "ask")
            return await headless.finish(debugger, rerunning, as_json=as_json)

    headless.exit_with(work())


@click.command(
    epilog=example(
        "workbench why run.jsonl --step 4",
        'workbench why run.jsonl --query "tool:issue_refund"',
        'workbench why run.jsonl --query "-skill:release"',
    )
)
@options.session_argument
@click.option(
    "--step", "number", type=int, help="The reply to explain. Default: the last that made a call, or the last."
)
@click.option("--query", metavar="QUERY", help="What to explain. With a minus, as in -skill:x, why it did not.")
@click.option(
    "--budget", default=DEFAULT_WHY_BUDGET, show_default=True, help="At most so many model calls, or dollars (0.50)."
)
@click.option("--open", "in_editor", is_flag=True, help="Open $EDITOR at the cause.")
@click.option("--vendor-prompt", is_flag=True, help="Also try the program's own prompt and tools, as Claude Code's.")
@click.option("--model", default="", metavar="ID", help="Ask this model. Default: the one that gave the reply.")
@options.agent_option
@options.trust_option
@options.branch_option
@options.json_option
def why(
    session_file: Path,
    number: int | None,
    query: str | None,
    budget: str,
    in_editor: bool,
    vendor_prompt: bool,
    model: str,
    folder: Path,
    approve: tuple[str, ...],
    branch: int | None,
    as_json: bool,
) -> None:
    """Find the lines that made the model do what it did."""
    from workbench.cli import headless
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import warn
    from workbench.cli.why_output import run_why

    same_run = [str(session_file)]
    chosen = {"--agent": None if folder == Path() else folder, "--branch": branch, "--step": number, "--model": model}
    for option, value in chosen.items():
        if value:
            same_run += [option, str(value)]

    async def work() -> int:
        async with open_debugger(session_file, folder, model=model, approve=approve) as debugger:
            search = debugger.plan_why(
                number, query=query or "", budget=budget, vendor_prompt=vendor_prompt, branch=branch
            )
            if debugger.reruns_program(branch=branch):
                for message in debugger.source_warnings():
                    warn(message)
            return await run_why(debugger, search, same_run, in_editor=in_editor, as_json=as_json)

    headless.exit_with(work())
