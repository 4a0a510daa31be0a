"""Changed copies of content blocks. The originals belong to steps, so they are never modified."""

from collections.abc import Callable

from workbench.session.steps import Content
from workbench.util.json_fields import Json


def without(block: Json, *keys: str) -> Json:
    """Return `block` without the given keys. If it has none of them, this is the same object, not a copy."""
    if block.keys().isdisjoint(keys):
        return block
    return {key: value for key, value in block.items() if key not in keys}


def map_text(content: Content, change: Callable[[str], str]) -> Content:
    """Apply `change` to a string, or to the text of each text block."""
    if isinstance(content, str):
        return change(content)
    changed = []
    for block in content:
        if block.get("type") == "text":
            changed.append(block | {"text": change(str(block.get("text", "")))})
        else:
            changed.append(block)
    return changed
