"""Finding spans by the wrappers that Codex puts around AGENTS.md files, skills and its list of skills."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec import structs

from workbench.session.spans import Span, SpanPlace
from workbench.sources.files import SourceFiles
from workbench.sources.forms import render
from workbench.sources.wrappers import named_span

_INSTRUCTIONS = re.compile(
    r"# AGENTS\.md instructions for ([^\n]+)\n\n<INSTRUCTIONS>\n(.*?)\s*</INSTRUCTIONS>", re.DOTALL
)
_PROJECT_HEADING = "--- project-doc ---\n\n"  # follows the user's own AGENTS.md, if there is one
_FILE_NAMES = ("AGENTS.override.md", "AGENTS.md")  # a folder's first one counts
_SKILL = re.compile(r"(<path>([^\n<]+)</path>\n)(.*?)\s*</skill>", re.DOTALL)
_SKILL_ROOT = re.compile(r"^- `(\w+)` = `([^\n]+)`$", re.MULTILINE)
_SKILL_ENTRY = re.compile(r"^(- [\w.:-]+: )(.+) \(file: ([^\n]*SKILL\.md)\)$", re.MULTILINE)


def codex_spans(files: SourceFiles, text: str, place: SpanPlace) -> Iterator[Span]:
    if "<INSTRUCTIONS>" in text:
        for found in _INSTRUCTIONS.finditer(text):
            yield from _instruction_files(files, found, place)
    if "</skill>" in text:
        for head, path, body in _SKILL.findall(text):
            yield named_span(files, path, place, "file", head, body)
    if "SKILL.md)" in text:
        roots = dict(_SKILL_ROOT.findall(text))
        for head, description, path in _SKILL_ENTRY.findall(text):
            root, _, rest = path.partition("/")
            whole_path = f"{roots.get(root, root)}/{rest}"
            if "/.system/" not in whole_path:  # Codex's own, which it may replace at any start
                yield named_span(files, whole_path, place, "description", head, description)


def _instruction_files(files: SourceFiles, found: re.Match[str], place: SpanPlace) -> Iterator[Span]:
    """Codex joins the files of each folder from the project's top down to its own, and names only the last folder.

    So files that are as they were are found by their text, from both ends, and what is left is the changed one's.
    """
    text = found.string
    start, end = found.span(2)
    users, heading, _ = found[2].partition(_PROJECT_HEADING)
    if heading:
        start += len(users + heading)
    paths = _files_down_to(files, PurePosixPath(found[1]))

    def span(path: str, left: int, right: int) -> Span:
        stretch = text[left:right]
        left += len(stretch) - len(stretch.lstrip())
        # The head must not reach into another file's text, which a splice may have changed.
        before = text[found.start() : left] if left == found.start(2) else ""
        return named_span(files, path, place, "file", before or _gap_before(text, left), stretch.strip())

    while len(paths) > 1 and text[start:end].lstrip().startswith(_text_of(files, paths[0])):
        first = _text_of(files, paths[0])
        stop = text.index(first, start) + len(first)
        yield span(paths.pop(0), start, stop)
        start = stop
    while len(paths) > 1 and text[start:end].rstrip().endswith(_text_of(files, paths[-1])):
        stop = text.rindex(_text_of(files, paths[-1]), start, end)
        yield span(paths.pop(), stop, end)
        end = stop
    if not text[start:end].strip():
        return
    if len(paths) > 1:  # each has changed, so the text cannot be shared out among them
        for path in paths:
            yield structs.replace(span(path, start, end), source="", inferred=True)
    elif paths:
        today = _text_of(files, paths[0])
        if text[start:end].rstrip().endswith(f"\n\n{today}") and _may_have_files_above(files):
            start = text.rindex(today, start, end)
        yield span(paths[0], start, end)
    elif not _may_have_files_above(files):  # it is gone
        yield span(f"{found[1]}/AGENTS.md", start, end)


def _gap_before(text: str, position: int) -> str:
    return _PROJECT_HEADING if text.endswith(_PROJECT_HEADING, 0, position) else "\n"


def _text_of(files: SourceFiles, path: str) -> str:
    return render("file", files.read(files.name_of(path)) or "")


def _files_down_to(files: SourceFiles, folder: PurePosixPath) -> list[str]:
    """Today's instruction files that may be read, the outermost first."""
    paths = []
    for each in (*reversed(folder.parents), folder):
        candidates = (str(each / name) for name in _FILE_NAMES)
        if path := next((candidate for candidate in candidates if _text_of(files, candidate)), ""):
            paths.append(path)
    return paths


def _may_have_files_above(files: SourceFiles) -> bool:
    """Whether Codex may have put in a file from above the opened folder, which is not read here."""
    above = (folder / name for folder in files.folder.parents for name in _FILE_NAMES)
    return any(files.stamp(str(file)) for file in above)
