"""What `workbench attach` adds to the time until a reply's first byte."""

import json
import re
import time
from contextlib import closing
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

from benchmarks.report import Table, figure
from benchmarks.rig import MODEL, Rig, connect
from benchmarks.texts import tool_output
from workbench.util.json_fields import Json

TARGET_MS = 3
REQUESTS = 25


def measure(rig: Rig) -> Table:
    table = Table("Request", "Direct", "Through the proxy", "Added", "Target")
    for results in (0, 100, 500):
        size, direct, proxied = _conversation(rig, results)
        added = proxied - direct
        times = (figure(each, "ms") for each in (direct, proxied, added))
        table.add(figure(size / 1e3, "KB"), *times, f"{TARGET_MS} ms", met=added < TARGET_MS)
    return table


def _conversation(rig: Rig, results: int) -> tuple[float, float, float]:
    """A tool loop that goes on from so many results. Each request is sent both ways."""
    with rig.home() as home, home.start(rig.workbench, "attach", "--headless") as terminal:
        terminal.time(lambda: None, "ANTHROPIC_BASE_URL")
        terminal.settle()
        base_url = urlsplit(re.findall(r"ANTHROPIC_BASE_URL=(\S+)", terminal.text)[0])
        messages: list[Json] = [{"role": "user", "content": "@@tools=100000@@"}]
        samples = []
        with closing(connect(rig.url)) as direct, closing(connect(base_url.netloc)) as proxied:
            for n in range(results + REQUESTS):
                if n >= results:
                    body = json.dumps({"model": MODEL, "max_tokens": 1024, "stream": True, "messages": messages})
                    direct_ms = _first_byte(direct, "", body.encode())
                    proxied_ms = _first_byte(proxied, base_url.path, body.encode())
                    samples.append((len(body), direct_ms, proxied_ms))
                    terminal.pass_time(0.05)  # the program's tool
                messages += _exchange(n)
    size, without, through = map(median, zip(*samples, strict=True))
    return size, without, through


def _exchange(n: int) -> list[Json]:
    call = {"type": "tool_use", "id": f"toolu_{n:06d}", "name": "probe", "input": {"n": n}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": tool_output(n)}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": f"Checking item {n}."}, call]},
        {"role": "user", "content": [result]},
    ]


def _first_byte(connection: HTTPConnection, base_path: str, body: bytes) -> float:
    began = time.monotonic()
    connection.request(
        "POST", f"{base_path}/v1/messages", body, {"content-type": "application/json", "x-api-key": "dummy"}
    )
    response = connection.getresponse()
    response.read(1)
    took = time.monotonic() - began
    assert b"message_stop" in response.read()
    return took * 1e3
