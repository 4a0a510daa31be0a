"""Splitting a text into the stretches that can be removed one by one: lines, and the values in JSON."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.sources.agents import RequestSource
from workbench.sources.forms import lines_of
from workbench.sources.patch import equal_pairs, place_lines

_LINE_END = re.compile(r"\n")
_HAS_WORD = re.compile(r"\w")
_LINE_NUMBER = re.compile(r"^ *\d+(\t|→)")
_JSON_START = re.compile(r'\s*(<untrusted_data>\s*)?(\{\s*"|\[\s*["{\[])')
_STRING = r'[^"\\]*(?:\\.[^"\\]*)*'
_JSON_VALUE = re.compile(
    rf'(?:"(?P<key>{_STRING})"\s*:\s*)?(?:"(?P<string>{_STRING})"|(?P<plain>-?\d[\d.eE+-]*|true|false|null)|[\[{{])'
)
_LINE_IN_STRING = re.compile(r"\\n|((?:[^\\]|\\[^n])+)")


class Stretch(NamedTuple):
    start: int
    end: int
    words: str  # what it says, without escapes and line ends
    line: int = 0  # in the file that it came from
    key: str = ""  # of the JSON value that it is, or is a line of
    left: str = ""  # what must take its place for the text to stay well-formed


def line_stretches(text: str, start: int, end: int) -> Iterator[Stretch]:
    """The lines of `text[start:end]` that have a word."""
    for stretch in _split(text, start, end, _LINE_END):
        if _HAS_WORD.search(stretch.words):
            yield stretch


def _split(text: str, start: int, end: int, separator: re.Pattern[str]) -> Iterator[Stretch]:
    """Every line. One that fills a line of the text takes its line end along."""
    for line_end in [*(found.span() for found in separator.finditer(text, start, end)), (end, end)]:
        stop = line_end[0]
        is_whole_line = text[start - 1 : start] in ("", "\n") and text[stop : stop + 1] == "\n"
        yield Stretch(start, stop + 1 if is_whole_line else stop, text[start:stop].strip())
        start = line_end[1]


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def json_stretches(text: str) -> Iterator[Stretch]:
    """Each number and each line of a string in JSON, which may be cut short. The keys stay."""
    for found in _JSON_VALUE.finditer(text):
        key = found["key"] or ""
        if found["plain"] and found["plain"] != "null":
            yield Stretch(*found.span("plain"), found["plain"], key=key, left="null")
        elif found["string"]:
            for line in _LINE_IN_STRING.finditer(text, *found.span("string")):
                if line[1] and _HAS_WORD.search(line[1]):
                    yield Stretch(*line.span(), _unescaped(line[1]).strip(), key=key)


def _unescaped(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text


def source_stretches(text: str, start: int, end: int, source: RequestSource) -> Iterator[Stretch]:
    """The lines of a span that lies at `text[start:end]`, each with its number in the file."""
    first, last = lines_of(source.span.form, source.source)
    if source.span.form in ("listing", "description"):
        yield Stretch(start, end, text[start:end], first)
        return
    placed = None if "\n" in source.text else place_lines(source.text, source.source)
    stretches = list(_split(text, start, end, placed.separator if placed else _LINE_END))
    is_escaped = placed.escaped if placed else "escaped" in source.span.arguments
    sent = [_unescaped(each.words) if is_escaped else each.words for each in stretches]
    written = [line.strip() for line in source.source.split("\n")[first - 1 : last]]
    known = set(written)
    sent = [line if line in known else _LINE_NUMBER.sub("", f"{line}\t").strip() for line in sent]
    pairs = equal_pairs(sent, written)
    index = -1
    for position, stretch in enumerate(stretches):
        # A line that was changed on the way, as by a variable, is taken for the one after the last.
        index = pairs.get(position, min(index + 1, len(written) - 1))
        if _HAS_WORD.search(sent[position]):
            yield stretch._replace(words=sent[position], line=first + index)
