"""Every command, in the order of the help. Each imports what is slow only once it runs."""

import click

from workbench.cli import agent, attach, edit, evals, experiments, files, fix, run, runs, screen, search, sessions, view

COMMANDS: dict[str, click.Command] = {
    str(command.name): command
    for command in (
        agent.init,
        run.run,
        run.resume,
        edit.edit,
        edit.fork,
        run.call,
        view.replay,
        search.search,
        view.diff,
        view.export,
        files.files,
        runs.runs,
        sessions.sessions,
        sessions.stats,
        sessions.audit,
        experiments.rerun,
        experiments.why,
        fix.fix,
        evals.pin,
        evals.test,
        agent.lint,
        attach.attach,
        screen.open_screen,
        fix.skill,
        agent.completion,
    )
}
