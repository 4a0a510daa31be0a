"""`fix` and `skill`."""

from pathlib import Path

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.lab import DEFAULT_FIX_BUDGET


@click.command(
    epilog=example(
        "workbench fix run.jsonl --never tool:issue_refund",
        "workbench fix run.jsonl --want skill:refunds --apply",
        'workbench fix run.jsonl --should "It asks before it cancels."',
    )
)
@options.session_argument
@click.option("--never", default="", metavar="QUERY", help="The behaviour to stop.")
@click.option("--want", default="", metavar="QUERY", help="The behaviour to bring about.")
@click.option("--should", default="", metavar="TEXT", help="What it should do, in a sentence. A model judges it.")
@click.option("--apply", is_flag=True, help="Write the proven edit into its file, and a test into evals/.")
@click.option(
    "--step", "number", type=int, help="The reply to sample from. Default: where --never matches, or the first."
)
@click.option(
    "--budget", default=DEFAULT_FIX_BUDGET, show_default=True, help="At most so many model calls, or dollars (0.50)."
)
@options.agent_option
@options.model_option
@options.trust_option
@options.branch_option
@options.json_option
def fix(
    session_file: Path,
    never: str,
    want: str,
    should: str,
    apply: bool,
    number: int | None,
    budget: str,
    folder: Path,
    model: str,
    approve: tuple[str, ...],
    branch: int | None,
    as_json: bool,
) -> None:
    """Find a small edit that fixes a bad run, and prove it. Exits 1 unless fixed."""
    from workbench.cli import headless
    from workbench.cli.fix_output import run_fix
    from workbench.cli.opening import open_debugger

    if len([goal for goal in (never, want, should) if goal.strip()]) != 1:
        raise click.UsageError("Give exactly one of --never QUERY, --want QUERY and --should TEXT.")

    async def work() -> int:
        async with open_debugger(session_file, folder, model=model, approve=approve) as debugger:
            chosen = debugger.get_branch(branch)
            await headless.prepare(debugger, chosen, asks_model=True, reruns=True)
            await debugger.prepare_fix(branch=chosen)
            plan = debugger.plan_fix(never=never, want=want, should=should, step=number, budget=budget, branch=chosen)
            return await run_fix(debugger, plan, apply=apply, as_json=as_json)

    headless.exit_with(work())


@click.command(
    epilog=example("mkdir -p .claude/skills/workbench", "workbench skill > .claude/skills/workbench/SKILL.md")
)
@options.json_option
def skill(as_json: bool) -> None:
    """Print a SKILL.md that teaches a coding agent these commands."""
    from workbench.cli.output import emit, emit_json

    text = Path(__file__).with_name("skill.md").read_text(encoding="utf-8")
    if as_json:
        emit_json({"skill": text})
    else:
        emit(text)
