"""Codex reads a file with a shell command. This recognises the commands that do no more, and answers them."""

import re
from posixpath import join
from typing import NamedTuple

from workbench.session.steps import Call
from workbench.util.json_fields import Json, as_count, as_dict, as_text

_DEFAULT_OUTPUT_TOKENS = 10_000  # Codex cuts a longer output
_BYTES_PER_TOKEN = 4
_KNOWN_ARGUMENTS = {"cmd", "workdir", "yield_time_ms", "max_output_tokens"}
_COMMAND = re.compile(
    r"""(?: cat | sed\ -n\ (?P<lines_quote>['"]?) (?P<first>[1-9]\d{0,8}),(?P<last>[1-9]\d{0,8})p (?P=lines_quote) )
    \ (?P<path_quote>['"]?) (?P<path>[\w./][\w./-]*) (?P=path_quote)""",
    re.VERBOSE,
)
# The newest models call `exec` with JavaScript. These two scripts run one command, and print its output.
_RUN = r"await tools\.exec_command\((?P<arguments>\{[^{}]*\})\)"
_SCRIPTS = (
    re.compile(rf"text\(\({_RUN}\)\.output\);?"),
    re.compile(rf"(?:const|let) (?P<name>\w+) ?= ?{_RUN};\s*text\((?P=name)\.output\);?"),
)
_PROPERTY = re.compile(r"""\s*"?(\w+)"?\s*:\s*("[^"\\]*"|'[^'\\]*'|\d{1,9})\s*(?:,|\Z)""")


class ShellRead(NamedTuple):
    path: str  # absolute, or from the folder that Codex ran in
    lines: slice
    max_bytes: int
    in_script: bool

    def result(self, source: str) -> str | list[Json] | None:
        """The tool's result for a file with this text. None where Codex would cut it."""
        output = "".join(re.findall(r"[^\n]*\n|[^\n]+", source)[self.lines])
        if len(output.encode(errors="replace")) > self.max_bytes:
            return None
        if self.in_script:
            texts = ("Script completed\nWall time 0.0 seconds\nOutput:\n", output)
            return [{"type": "text", "text": text} for text in texts]
        return f"Wall time: 0.0000 seconds\nProcess exited with code 0\nOutput:\n{output}"


def shell_read(call: Call) -> ShellRead | None:
    """The read that a call is, if it is `cat FILE` or `sed -n 'FIRST,LASTp' FILE` and no more."""
    if call.name not in ("exec", "exec_command"):
        return None
    in_script = call.name == "exec"
    arguments = as_dict(call.input)
    if in_script:
        arguments = _arguments_in_script(as_text(arguments.get("input")))
    command = _COMMAND.fullmatch(as_text(arguments.get("cmd")).strip())
    if not command or not arguments.keys() <= _KNOWN_ARGUMENTS:
        return None
    lines = slice(None)
    if command["first"]:
        first = int(command["first"])
        lines = slice(first - 1, max(first, int(command["last"])))
    tokens = min(as_count(arguments.get("max_output_tokens")) or _DEFAULT_OUTPUT_TOKENS, _DEFAULT_OUTPUT_TOKENS)
    path = join(as_text(arguments.get("workdir")), command["path"])
    return ShellRead(path, lines, tokens * _BYTES_PER_TOKEN, in_script)


def _arguments_in_script(script: str) -> Json:
    """What such a script passes to `exec_command`. Empty for any other, or if a value is not plain text or a number."""
    found = next(filter(None, (pattern.fullmatch(script.strip()) for pattern in _SCRIPTS)), None)
    properties = found["arguments"][1:-1] if found else ""
    if _PROPERTY.sub("", properties).strip():
        return {}
    return {name: int(value) if value.isdecimal() else value[1:-1] for name, value in _PROPERTY.findall(properties)}
