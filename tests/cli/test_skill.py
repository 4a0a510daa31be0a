"""`workbench skill` teaches only what the product has."""

import re
import shlex

from click.testing import CliRunner

from tests.support.agents import write_files
from workbench import Debugger
from workbench.analysis.query import Query
from workbench.cli import main
from workbench.cli.commands import COMMANDS

SKILL = CliRunner().invoke(main, ["skill"]).stdout


async def test_our_own_lint_finds_nothing_in_it(tmp_path):
    async with Debugger(write_files(tmp_path, {"skills/workbench/SKILL.md": SKILL})) as debugger:
        assert await debugger.lint() == []
        assert [skill.name for skill in debugger.agent.skills] == ["workbench"]


def test_its_commands_options_and_queries_exist():
    lines = re.findall(r"^workbench (.*)", SKILL, re.MULTILINE)
    assert {"fix", "why", "test"} <= {line.split()[0] for line in lines}
    for name, *arguments in map(shlex.split, lines):
        COMMANDS[name].make_context(name, arguments)  # it raises for an unknown option or a missing argument

    options = {option for command in COMMANDS.values() for parameter in command.params for option in parameter.opts}
    assert set(re.findall(r"(?<=[ `])--[a-z-]+", SKILL)) <= options
    queries = re.findall(r"^\| `(\S*:.*?)` \|", SKILL, re.MULTILINE)
    assert len([Query.parse(query) for query in queries]) >= 5
