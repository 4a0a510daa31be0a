"""Which images a request can hold. One that it cannot is replaced by a note, and stays whole in the session."""

import base64
import io
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from workbench.session.paths import Steps
from workbench.session.steps import Notice, Reply, Result, Step, User
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_SIDE = 8000  # pixels
_MAX_IMAGE_BYTES = 10 * 2**20  # of base64
MAX_TOTAL_BYTES = 24 * 2**20  # which leaves 8 of a request's 32 MB for text
_MAX_IMAGES = 100
_MANY_IMAGES = 20  # in a request with more, no side may be longer than:
_MAX_SIDE_AMONG_MANY = 2000
_HEADER_CHARS = 400_000  # of base64. A JPEG states its size only after its thumbnail and colour profile


class _Image(NamedTuple):
    step: int  # its step's position among those to send
    block: int
    size: int
    longest_side: int


def with_sendable_images(steps: Steps, shorten_up_to: int) -> tuple[list[Step], list[str]]:
    """Return the steps with a note for each image that cannot be sent, and a sentence on each of those.

    When there are too many, the older half goes. So later requests begin alike for a while, which keeps the prompt
    cache and the thinking.
    """
    left_out: dict[_Image, str] = {}
    kept: list[_Image] = []
    for position, step in enumerate(steps):
        content = getattr(step, "content", "")
        if type(step) is Reply or type(content) is str:
            continue
        for index, block in enumerate(as_dicts(content)):
            if block.get("type") != "image":
                continue
            source = as_dict(block.get("source"))
            data = as_text(source.get("data"))
            image = _Image(position, index, len(data), _longest_side(data))
            if problem := _problem_with(image, source):
                left_out[image] = problem
            elif isinstance(step, Result) and step.number <= shorten_up_to:
                left_out[image] = "the older results were shortened"
            else:
                kept.append(image)
            while not _fit_together(kept):
                half = len(kept) // 2
                left_out |= dict.fromkeys(kept[:half], "the request has no room for it beside the newer images")
                del kept[:half]

    sent = list(steps)
    for image, reason in left_out.items():
        sent[image.step] = _with_note(sent[image.step], image.block, f"[An image was left out: {reason}.]")
    return sent, [f"Left out an image of step {steps[image.step].number}: {why}." for image, why in left_out.items()]


def image_problem(source: Json) -> str | None:
    """Why no request can hold an image, if that is so."""
    data = as_text(source.get("data"))
    return _problem_with(_Image(0, 0, len(data), _longest_side(data)), source)


def _problem_with(image: _Image, source: Json) -> str | None:
    if image.size and source.get("media_type") not in _MEDIA_TYPES:
        return f"the API does not take {source.get('media_type')}"
    if image.longest_side > _MAX_SIDE:
        return f"one side has {image.longest_side} pixels, and the API takes {_MAX_SIDE}"
    if image.size > _MAX_IMAGE_BYTES:
        return f"it has {image.size / 2**20:.1f} MB, and the API takes {_MAX_IMAGE_BYTES // 2**20}"
    return None


def _fit_together(images: list[_Image]) -> bool:
    if len(images) > _MANY_IMAGES and any(image.longest_side > _MAX_SIDE_AMONG_MANY for image in images):
        return False
    return len(images) <= _MAX_IMAGES and sum(image.size for image in images) <= MAX_TOTAL_BYTES


@lru_cache(maxsize=1024)
def _longest_side(data: str) -> int:
    """In pixels, or 0 if the image's header cannot be read."""
    import imagesize  # type: ignore[import-untyped]  # most sessions have no image

    try:
        return max(0, *map(int, imagesize.get(io.BytesIO(base64.b64decode(data[:_HEADER_CHARS])))))
    except ValueError:
        return 0


def _with_note(step: Step, position: int, note: str) -> Step:
    assert isinstance(step, (Result, User, Notice)) and isinstance(step.content, list)
    content = step.content.copy()
    content[position] = {"type": "text", "text": note}
    return structs.replace(step, content=content)
