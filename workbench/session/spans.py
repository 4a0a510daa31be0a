"""Source spans and splices as a session stores them. The package `sources` finds the one and works out the other."""

from collections.abc import Sequence
from typing import Any, Literal
from zlib import crc32

from msgspec import Struct

# Where a span sits in a request.
SpanPlace = Literal["prompt", "tool", "message", "result"]
# How a file became the text of a span. `sources/forms.py` has each rule.
SpanForm = Literal["file", "body", "instructions", "skill", "listing", "description", "numbered", "constant", "output"]
SpanKey = tuple[str, str, str, int]

_MIN_DISTINCT_CHARS = 80  # a shorter stretch could turn up in other texts by chance


class Span(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A stretch of a request that came from a file."""

    file: str  # relative to the opened folder, or absolute where it lies outside
    place: SpanPlace
    text: str  # the stretch, as it was recorded
    source: str = ""  # the file as it was then. Of a Python file, only the constant, on its own lines
    form: SpanForm = "file"
    head: str = ""  # what comes just before the stretch, such as a wrapper's heading
    holder: int = 0  # where the stretch is too short to know by itself, a checksum of the text that holds it
    line: int = 1  # of the file, where the stretch begins
    last_line: int = 1
    arguments: tuple[str, ...] = ()  # what `form` needs besides the file, such as a constant's name
    inferred: bool = False  # the file had changed when the span was found, so `source` is made from `text`
    added: bool = False  # an entry that the recorded list lacks, such as a new skill's. It has no `text` or `source`
    omitted: bool = False  # an `added` one whose file was there all along. The program left it out, so it is not sent
    masked: bool = False  # secrets in `source` were masked on the way to the model
    # For a skill of our own agent: the agent's name, the skill's, and which of its other files this is, if any.
    skill: tuple[str, str, str] | None = None

    @property
    def key(self) -> SpanKey:
        """Equal for a span and for the splice that replaces it."""
        return self.file, self.head, self.text, self.holder


class Slot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an entry joins a list or leaves it. `anchor` is replaced with `before`, the entry's text and `after`."""

    anchor: str
    before: str = ""
    after: str = ""


class Splice(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The text that is sent in place of a span's. A setup keeps it, so a past request always comes out the same."""

    file: str
    old: str
    new: str
    head: str = ""
    holder: int = 0
    source: str = ""  # the version of the file that `new` was made from
    problem: str = ""  # why there is no new text, in a sentence. `new` is then `old`
    slot: Slot | None = None  # for an entry that is added to a list, or dropped from it

    @property
    def key(self) -> SpanKey:
        return self.file, self.head, self.old, self.holder


def holder_of(text: str, stretch: str) -> int:
    """Return `Span.holder` for a stretch of `text`."""
    return checksum(text) if len(stretch) < _MIN_DISTINCT_CHARS else 0


def checksum(text: str) -> int:
    """Return the `Span.holder` that stands for a text. It is never 0."""
    return crc32(text.strip().encode(errors="replace")) + 1


def spliced(text: str, splices: Sequence[Splice], files: set[str]) -> str:
    """Return `text` with the splices made. The files whose text changed in it are added to `files`.

    Where two splices overlap, the earlier one in `splices` wins.
    """
    found = [splice for splice in splices if (splice.slot.anchor if splice.slot else splice.head + splice.old) in text]
    if not found:
        return text
    holder = checksum(text)
    for splice in found:
        if splice.slot:  # these keep their anchors whole, so the other splices still apply
            text = text.replace(splice.slot.anchor, splice.slot.before + splice.new + splice.slot.after)
            files.add(splice.file)
    return _replace(text, [splice for splice in found if splice.holder in (0, holder) and not splice.slot], files)


def _replace(text: str, splices: list[Splice], files: set[str]) -> str:
    for position, splice in enumerate(splices):
        old = splice.head + splice.old
        if old and old in text:
            if splice.new != splice.old:
                files.add(splice.file)
            parts = [_replace(part, splices[position + 1 :], files) for part in text.split(old)]
            return (splice.head + splice.new).join(parts)
    return text


def spliced_json(value: Any, splices: Sequence[Splice], files: set[str]) -> Any:
    """`spliced` for every string in a JSON value, so that it serves any wire format."""
    if not splices:
        return value
    if isinstance(value, str):
        return spliced(value, splices, files)
    if isinstance(value, list):
        return [spliced_json(item, splices, files) for item in value]
    if isinstance(value, dict):
        return {key: spliced_json(item, splices, files) for key, item in value.items()}
    return value
