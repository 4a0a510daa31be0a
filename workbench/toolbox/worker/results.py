"""What a tool returned, as JSON or as content blocks, with nothing left out."""

import base64
import dataclasses
import io
import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from workbench.toolbox.worker import Json

MAX_RESULT_CHARS = 50_000_000
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_BLOCK_TYPES = ("text", "image", "document", "search_result")


def too_large_message(name: str) -> str:
    return f"{name} ran, but its result is over the limit of {MAX_RESULT_CHARS} characters."


def class_names(cls: type) -> set[str]:
    """A class and its bases, each as "package.Name". A library's objects are known by these, with no import."""
    return {f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__}


def as_json(value: Any) -> str:
    """Encode any value as JSON. What JSON cannot hold, such as a cycle, is sent as its repr."""
    with suppress(TypeError, ValueError):
        return json.dumps(value, ensure_ascii=False, default=jsonable)
    with suppress(TypeError, ValueError, RecursionError):  # json has no hook for keys, which may be dates or tuples
        return json.dumps(jsonable(value), ensure_ascii=False)
    return json.dumps(repr(value), ensure_ascii=False)


def jsonable(value: Any) -> Any:
    """A value as lists, dicts, strings and numbers."""
    if isinstance(value, Enum):
        return jsonable(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {_key(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [jsonable(item) for item in value]
    if isinstance(value, Iterator):
        try:
            return jsonable(list(value))
        except (TypeError, ValueError) as error:  # `as_json` would retry these, and find the iterator used up
            raise RuntimeError(error) from error
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    return jsonable(_contents(value))


def _key(key: Any) -> Any:
    plain = jsonable(key)
    return ",".join(map(str, plain)) if isinstance(plain, list) else plain


def _duration(value: timedelta) -> str:
    """A duration in the form of ISO 8601, such as P1DT2H."""
    if value < timedelta(0):
        return "-" + _duration(-value)
    hours, rest = divmod(value.seconds, 3600)
    minutes, seconds = divmod(rest, 60)
    exact_seconds = f"{seconds}.{value.microseconds:06}".rstrip("0").rstrip(".")
    parts = ((str(hours), "H"), (str(minutes), "M"), (exact_seconds, "S"))
    clock = "".join(amount + unit for amount, unit in parts if amount != "0")
    if not value.days:
        return f"PT{clock or '0S'}"
    return f"P{value.days}DT{clock}".removesuffix("T")


def _contents(value: Any) -> Any:
    """The data in a model, a table, an array, a database row or a plain object. A table's repr leaves rows out."""
    classes = class_names(type(value))
    if "pydantic.BaseModel" in classes:
        return value.model_dump(by_alias=True) if hasattr(value, "model_dump") else value.dict(by_alias=True)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if "pandas.DataFrame" in classes:
        rows = list(value.itertuples(index=False, name=None))
        return {"columns": value.columns.tolist(), "index": value.index.tolist(), "data": rows}
    if "pandas.Series" in classes:
        return {"index": value.index.tolist(), "data": value.tolist()}
    for method in ("tolist", "to_dicts", "to_list", "to_pylist"):  # of NumPy, Polars and Arrow
        if hasattr(type(value), method):
            return getattr(value, method)()
    if "pydantic._BaseUrl" in classes:
        return str(value)
    if repr(value) != object.__repr__(value):  # it has a repr of its own, which shows more than an address
        return repr(value)
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return dict(value)
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    return public or repr(value)


def as_blocks(value: Any, *, text_too: bool) -> list[Json] | None:
    """The content blocks of a result that is, or lists, an image or a document. None for any other result.

    A list of text blocks alone may well be data, so it counts only with `text_too`.
    """
    items = value if isinstance(value, list | tuple) else [value]
    media = [_media_block(item) for item in items]
    if any(media):
        return [block or _text_block(item) for block, item in zip(media, items, strict=True)]
    if text_too and items and items is value and all(_block_type(item) in _BLOCK_TYPES for item in items):
        return list(items)
    return None


def _block_type(item: Any) -> str:
    return str(item.get("type")) if isinstance(item, dict) else ""


def _text_block(item: Any) -> Json:
    if _block_type(item) == "text" and isinstance(item.get("text"), str):
        return dict(item)
    return {"type": "text", "text": item if isinstance(item, str) else as_json(item)}


def _media_block(item: Any) -> Json | None:
    """The block for an image or a document, in the form of Anthropic, OpenAI, MCP, Pillow or an agent library."""
    if isinstance(item, dict):
        return _media_block_of_dict(item)
    if item is None or isinstance(item, str | int | float | list | tuple):
        return None
    classes = class_names(type(item))
    if "PIL.Image" in classes:
        file = io.BytesIO()
        item.convert("RGBA").save(file, "PNG")
        return image_block("image/png", file.getvalue())
    if "pydantic_ai.BinaryContent" in classes:
        return image_block(item.media_type, item.data)
    if "agents.ToolOutputImage" in classes:
        return _image_at(item.image_url)
    return None


def _media_block_of_dict(item: Json) -> Json | None:
    kind, source = _block_type(item), item.get("source")
    if kind in ("image", "document") and isinstance(source, dict):
        return item if source.get("type") in ("base64", "url", "text", "file", "content") else None
    if kind == "image" and (item.get("data") or item.get("base64")):
        return image_block(item.get("mimeType") or item.get("mime_type"), item.get("data") or item["base64"])
    address = item.get("image_url")
    if kind in ("image_url", "input_image"):
        return _image_at(address.get("url") if isinstance(address, dict) else address)
    return None


def _image_at(url: Any) -> Json | None:
    if not isinstance(url, str):
        return None
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return image_block(media_type, data)


def image_block(media_type: Any, data: str | bytes) -> Json | None:
    """The block for an image's bytes, or their base64. None if models cannot read that type of image."""
    if media_type not in IMAGE_TYPES:
        return None
    encoded = data if isinstance(data, str) else base64.b64encode(data).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": encoded}}


def mcp_blocks(result: Json) -> list[Json]:
    """The content of an MCP result, with its structured content unless its text already says the same."""
    blocks = [_mcp_block(part) for part in result.get("content", ())]
    structured = result.get("structuredContent")
    if structured is None:
        return blocks
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    values = [_parsed(text) for text in texts]
    repeats = [*values, *({"result": value} for value in (*texts, *values, texts, values))]  # as the SDK wraps them
    if blocks and structured in repeats:
        return blocks
    return [*blocks, {"type": "text", "text": json.dumps(structured, ensure_ascii=False)}]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _mcp_block(part: Json) -> Json:
    """Convert MCP content to an API block. Anything but text and images is described, without its bytes."""
    if image := _media_block_of_dict(part):
        return image
    inner = part.get("resource", part)
    if "text" in inner:
        return {"type": "text", "text": inner["text"]}
    described = {key: value for key, value in inner.items() if key not in ("data", "blob")}
    return {"type": "text", "text": json.dumps(described, ensure_ascii=False)}
