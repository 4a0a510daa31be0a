"""Guesses a tool's arguments from the words of a question, for the offline model."""

import json
import re
from typing import Any, NamedTuple

from workbench.util.json_fields import Json

_FORMAT_PATTERNS = {
    "date": r"\d{4}-\d\d-\d\d",
    "date-time": r"\d{4}-\d\d-\d\dT\S+",
    "email": r"\S+@\S+",
    "uri": r"\w+://\S+",
}
_INTEGER = r"-?(0|[1-9][0-9]{0,17})"
_NUMBER = _INTEGER + r"(\.[0-9]+)?"
_FREE_TEXT_PARAMETER = "query|question|text|message|task|prompt"


class GuessedArguments(NamedTuple):
    """Arguments for a call, with a measure of how well the question fits the tool."""

    arguments: Json
    exact_matches: int  # how many of them match an enum, pattern or format, and are written out in the question


def guess_arguments(question: str, schema: Json) -> GuessedArguments | None:
    """Fill in a tool's input schema from a question. Returns None if a required argument cannot be found."""
    words = _split_words(question)
    required = schema.get("required", ())
    arguments: Json = {}
    exact_matches = 0
    for name, property_schema in schema.get("properties", {}).items():
        parameter = _first_alternative(property_schema)
        unused_words = _unused_words(words, arguments)
        value = _find_by_constraint(parameter, unused_words) or _find_by_constraint(parameter, words)
        if value is not None:
            # "#1042" counts as writing out "ORD-1042".
            is_written_out = str(value).lower() in question.lower() or "#" in question
            if is_written_out and value not in arguments.values():
                exact_matches += 1
        elif name in required:
            value = _guess_by_type(name, parameter, unused_words, question)
        if value is not None:
            arguments[name] = value
    if any(name not in arguments for name in required):
        return None
    return GuessedArguments(arguments, exact_matches)


def _split_words(question: str) -> list[str]:
    """Return the distinct words of a question, without the punctuation around them."""
    ascii_runs = re.findall(r"[!-~]+", question)  # Korean attaches its endings directly to an id
    words = [piece.strip("?!.,;:()`\"'#") for piece in question.split() + ascii_runs]
    return list(dict.fromkeys(word for word in words if word))


def _first_alternative(property_schema: Any) -> Any:
    if not isinstance(property_schema, dict):  # `true` is a schema too
        return {}
    if "anyOf" in property_schema:
        return property_schema["anyOf"][0]
    return property_schema


def _unused_words(words: list[str], arguments: Json) -> list[str]:
    used = set()
    for value in arguments.values():
        used.add(str(value))
        used.add(str(value).rpartition("-")[2])  # "ORD-1042" may have been made from "1042"
    return [word for word in words if word not in used]


def _find_by_constraint(parameter: Json, words: list[str]) -> Any:
    """Find a value that fits the parameter's enum, pattern or format. Returns None if it has no such constraint."""
    if "enum" in parameter:
        lower_words = [word.lower() for word in words]
        return next((value for value in parameter["enum"] if str(value).lower() in lower_words), None)
    pattern = parameter.get("pattern") or _FORMAT_PATTERNS.get(parameter.get("format", ""))
    if not pattern:
        return None
    candidates = words + [word.upper() for word in words]
    # Also try each word after the pattern's literal beginning, so that "1042" fits "^ORD-\d+$".
    if literal_prefix := re.match(r"\^?([\w#-]*)", pattern):
        candidates += [literal_prefix[1] + word for word in words]
    try:
        return next((word for word in candidates if re.fullmatch(pattern, word)), None)
    except re.error:
        return None


def _guess_by_type(name: str, parameter: Json, words: list[str], question: str) -> Any:
    """Guess a value for a parameter that has only a type to go by."""
    if parameter.keys() & {"enum", "pattern", "format"}:
        return None
    match parameter.get("type", "string"):
        case "integer":
            return _find_number(_INTEGER, words)
        case "number":
            return _find_number(_NUMBER, words)
        case "string":
            return _guess_string(name, words, question)
        case "boolean":
            return name.lower() in question.lower()
        case "array":
            return []
        case "object":
            return {}
    return None


def _find_number(pattern: str, words: list[str]) -> Any:
    return next((json.loads(word) for word in words if re.fullmatch(pattern, word)), None)


def _guess_string(name: str, words: list[str], question: str) -> str | None:
    if in_quotes := re.search(r'"([^"]+)"', question):
        return in_quotes[1]
    if re.search(_FREE_TEXT_PARAMETER, name):
        return question
    for word in words:
        if re.search(r"[\d/.]", word):  # an id or a path
            return word
    for word in words[1:]:
        if word[0].isupper():  # a proper name
            return word
    return words[-1] if words else None
