"""`rerun` and `why`."""

from pathlib import Path
from typing import Literal

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.lab import DEFAULT_WHY_BUDGET

_query_option = click.option("--query", metavar="QUERY", help="What to count. Default: doing as the recording did.")


@click.command(
    epilog=example(
        "workbench rerun run.jsonl",
        "workbench rerun run.jsonl --tools live --model recorded",
        'workbench rerun run.jsonl --samples 10 --query "repeat:>1"',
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
    "--samples", type=click.IntRange(1, 1000), metavar="N", help="Run the old and the new setup N times each."
)
@_query_option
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
    samples: int | None,
    query: str | None,
    watch: str | None,
    folder: Path,
    save: Path | None,
    breaks: tuple[str, ...],
    approve: tuple[str, ...],
    branch: int | None,
    as_json: bool,
) -> None:
    """Run again with today's files and recorded results."""
    from workbench.analysis.query import Query
    from workbench.cli import driving, findings
    from workbench.cli.sessions import go_on_in, open_session
    from workbench.lab.budget import Budget
    from workbench.lab.rerun import AnswerSource, fork_to_rerun, starting_step
    from workbench.lab.samples import Sampling

    replies: AnswerSource = "recorded" if model == "recorded" else "live"
    if samples and (watch or tools == "live" or replies == "recorded"):
        raise click.UsageError("--samples asks the model and uses recorded tools, and does not go with --watch.")
    if query and not samples:
        raise click.UsageError("--query goes with --samples.")
    budget, counted = Budget.parse(watch) if watch else None, Query.parse(query) if query else None

    async def work() -> int:
        session = open_session(session_file, branch)
        live = replies == "live"
        async with driving.ready_runtime(folder, model if live else "", approve, breaks, asks_model=live) as runtime:
            go_on_in(session, runtime.folder, save)
            start = None if number is None else session.branch.numbered(number)
            if samples:
                driving.warn_of_other_agent(session, runtime)
                return await findings.sample(
                    Sampling(session, session.branch, runtime, start, samples, counted), as_json=as_json
                )
            runner = driving.narrated_runner(session, runtime)
            if budget:
                watching = findings.watch(runner, budget, start, tools, replies)
                return await driving.finish(session, watching, as_json=as_json)
            runner.branch = fork_to_rerun(
                session,
                session.branch,
                start or starting_step(session, session.branch, runner.policy),
                tools=tools,
                model=replies,
            )
            return await driving.finish(session, runner.run(), as_json=as_json)

    driving.exit_with(work())


@click.command(
    epilog=example("workbench why run.jsonl --step 4", 'workbench why run.jsonl --query "tool:issue_refund"')
)
@options.session_argument
@click.option(
    "--step", "number", type=int, help="The reply to explain. Default: the last that made a call, or the last."
)
@_query_option
@click.option(
    "--budget", default=DEFAULT_WHY_BUDGET, show_default=True, help="At most so many model calls, or dollars (0.50)."
)
@click.option("--open", "in_editor", is_flag=True, help="Open $EDITOR at the cause.")
@options.agent_option
@options.branch_option
@options.json_option
def why(
    session_file: Path,
    number: int | None,
    query: str | None,
    budget: str,
    in_editor: bool,
    folder: Path,
    branch: int | None,
    as_json: bool,
) -> None:
    """Find the piece of context that made the model do what it did."""
    from workbench.analysis.query import Query
    from workbench.cli import driving, findings
    from workbench.cli.sessions import open_session
    from workbench.lab.budget import Budget
    from workbench.lab.why import Why, reply_to_explain

    async def work() -> int:
        session, counted = open_session(session_file, branch), Query.parse(query) if query else None
        step = reply_to_explain(session, session.branch, counted) if number is None else session.branch.numbered(number)
        async with driving.ready_runtime(folder, "", asks_model=False) as runtime:
            return await findings.explain(
                Why(session, runtime, step, Budget.parse(budget), counted), in_editor, as_json
            )

    driving.exit_with(work())
