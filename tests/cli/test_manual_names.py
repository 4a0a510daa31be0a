"""Every command, option and relative link that the manual names exists."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.support.manual import ROOT
from workbench.cli.commands import COMMANDS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONS = {
    name: {"--help", *(option for each in command.params for option in each.opts + each.secondary_opts)}
    for name, command in COMMANDS.items()
}
OPTION = re.compile(r"(?<![\w*-])--[a-z][a-z-]*")
OF_OTHER_PROGRAMS = {"--settings", "--setting-sources", "--password"}  # Claude Code's, and an example of a secret
OF_THE_BENCHMARKS = {"--rounds", "--setup", "--only"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens_of(page):
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield token
        yield from token.children or []


def code_lines(page):
    for token in tokens_of(page):
        if token.type in ("code_inline", "code_block") or token.info == "sh":
            yield from token.content.splitlines()


def anchors_of(page):
    """As GitHub makes them from the headings."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for token in tokens_of(page):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


def unknown_names(line):
    """The words of a line of code that are meant as our commands or options, and are none."""
    line = re.sub(r"\"[^\"]*\"|'[^']*'|  # .*| -- .*", "", line)  # no quoted text, comment or attached program
    if line.startswith("--"):
        return set(OPTION.findall(line)) - OF_OTHER_PROGRAMS.union(*OPTIONS.values())
    unknown = set()
    for part in line.split("&&"):
        words = part.strip().removeprefix("uv run ").split()
        is_ours = words[:1] == ["workbench"]
        name = "".join(words[1:2] if is_ours else words[:1])
        if name in COMMANDS:
            unknown |= set(OPTION.findall(part)) - OPTIONS[name]
        elif is_ours and re.fullmatch("[a-z]+", name) and f"init {name}" not in line:
            unknown.add(name)
    return unknown


@each_page
def test_its_commands_and_options_exist(page):
    allowed = OF_THE_BENCHMARKS if page.name == "performance.md" else set()
    assert [line for line in code_lines(page) if unknown_names(line) - allowed] == []


@pytest.mark.parametrize(
    ("line", "unknown"),
    [
        ("workbench explain run.jsonl", "explain"),
        ("cd a && workbench why --apply", "--apply"),
        ("test --watch", "--watch"),
        ("--frob 3", "--frob"),
    ],
)
def test_a_wrong_name_is_noticed(line, unknown):
    assert unknown_names(line) == {unknown}


@each_page
def test_its_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    assert {page.resolve() for page in PAGES[1:]} <= {file for file, _ in links_of(PAGES[0])}
    linked = {file for page in PAGES for file, _ in links_of(page)}
    assert {picture.resolve() for picture in ROOT.glob("docs/images/*")} <= linked
