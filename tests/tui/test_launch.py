"""What the first frame of a new session waits for. `benchmarks races` times it."""

import sys

from tests.support.agents import write_files
from tests.support.terminal import Terminal

# Background work begins once the first frame is painted.
LISTING_MODULES = """
import sys
from pathlib import Path
from workbench.cli import main
from workbench.tui.actions import background

def begin(screen):
    Path("modules.txt").write_text(" ".join(sys.modules))
    screen.tell("The modules are listed.")

background.begin = begin
main()
"""
LIBRARIES = """
    aiohttp anthropic genai_prices httpx2 jsonschema markdown_it mcp openai pydantic pyperclip tomlkit watchfiles yaml
"""
OURS = """
    analysis.run_table analysis.stats cli.commands exporters importers.transcripts lab.budget lab.evals lab.fix
    lab.lint lab.why loop.decide loop.policy loop.runner providers.anthropic providers.formats providers.offline
    providers.openai providers.prices proxy session.request session.wire sources.finder sources.splicing toolbox.box
    toolbox.checks toolbox.worker tui.dialogs tui.reports
"""


def test_the_first_frame_imports_nothing_that_only_a_run_or_a_dialog_needs(api, tmp_path):
    folder = write_files(tmp_path / "agent", {"prompts/system.md": "Be brief.", "tools/probe.py": "import sys"})
    with Terminal([sys.executable, "-c", LISTING_MODULES], folder) as terminal:
        terminal.see("Type a message", "ready", "The modules are listed.")
    imported = set((folder / "modules.txt").read_text().split())
    unwanted = {*LIBRARIES.split(), *(f"workbench.{name}" for name in OURS.split())}
    assert "workbench.tui.panes.welcome" in imported
    assert imported & unwanted == set()
