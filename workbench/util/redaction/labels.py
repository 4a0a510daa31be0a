"""Mask labels: the text, such as `[masked: password]`, that takes a secret's place."""

import re

_LABEL = re.compile(r"\[masked: [^\[\]\n]{1,200}]")
_NUMBERED_LABEL = re.compile(r"\[masked: [a-z-]+ \d+]")


def label_for(name: str) -> str:
    return f"[masked: {name}]"


def labels_in(text: str) -> list[str]:
    return _LABEL.findall(text)


def split_at_labels(text: str) -> list[str]:
    """Return the stretches of `text` before, between and after its labels."""
    return _LABEL.split(text)


def is_numbered_label(label: str) -> bool:
    """Whether a label is like `[masked: secret 1]`. Only exports and pinned tests are given those."""
    return _NUMBERED_LABEL.fullmatch(label) is not None


def literal_labels(original: str, masked: str) -> tuple[str, ...]:
    """Return the labels that hide nothing: the text held them before it was masked, and masking added no more."""
    labels = dict.fromkeys(labels_in(original))
    return tuple(label for label in labels if masked.count(label) <= original.count(label))
