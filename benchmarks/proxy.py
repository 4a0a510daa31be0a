"""What `workbench attach` adds to the time until a reply's first byte."""

import json
import re
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from statistics import median
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks import exchanges
from benchmarks.report import Table, figure
from benchmarks.rig import MODEL, Rig, connect
from workbench.util.json_fields import Json

TARGET_MS = 3
REQUESTS = 25


class _Format(NamedTuple):
    name: str
    route: str  # what the proxy's URL for it has after its secret
    path: str
    history_field: str
    exchange: Callable[[int], list[Json]]


_FORMATS = (
    _Format("Messages", "", "/v1/messages", "messages", exchanges.in_messages),
    _Format("Chat Completions", "/openai", "/v1/chat/completions", "messages", exchanges.in_chat),
    _Format("Responses", "/openai", "/v1/responses", "input", exchanges.in_responses),
)


def measure(rig: Rig) -> Table:
    table = Table("Format", "Request", "Direct", "Through the proxy", "Added", "Target")
    for wire_format in _FORMATS:
        for results in (0, 100, 500):
            size, direct, proxied = _conversation(rig, wire_format, results)
            added = proxied - direct
            times = (figure(each, "ms") for each in (direct, proxied, added))
            table.add(wire_format.name, figure(size / 1e3, "KB"), *times, f"{TARGET_MS} ms", met=added < TARGET_MS)
    return table


def _conversation(rig: Rig, wire_format: _Format, results: int) -> tuple[float, float, float]:
    """A tool loop that goes on from so many results. Each request is sent both ways."""
    with rig.home() as home, home.start(rig.workbench, "attach", "--headless") as terminal:
        terminal.time(lambda: None, "ANTHROPIC_BASE_URL")
        terminal.settle()
        base_url = urlsplit(re.findall(r"ANTHROPIC_BASE_URL=(\S+)", terminal.text)[0])
        proxied_path = base_url.path + wire_format.route + wire_format.path
        history: list[Json] = [{"role": "user", "content": "@@tools=100000@@"}]
        request = {"model": MODEL, "max_tokens": 1024, "stream": True, wire_format.history_field: history}
        samples = []
        with closing(connect(rig.url)) as direct, closing(connect(base_url.netloc)) as proxied:
            for n in range(results + REQUESTS):
                if n >= results:
                    body = json.dumps(request).encode()
                    direct_ms = _first_byte(direct, wire_format.path, body, n)
                    proxied_ms = _first_byte(proxied, proxied_path, body, n)
                    samples.append((len(body), direct_ms, proxied_ms))
                    terminal.pass_time(0.05)  # the program's tool
                history += wire_format.exchange(n)
    size, without, through = map(median, zip(*samples, strict=True))
    return size, without, through


def _first_byte(connection: HTTPConnection, path: str, body: bytes, n: int) -> float:
    began = time.monotonic()
    connection.request("POST", path, body, {"content-type": "application/json", "x-api-key": "dummy"})
    response = connection.getresponse()
    response.read(1)
    took = time.monotonic() - began
    assert exchanges.call_id(n).encode() in response.read()
    return took * 1e3
