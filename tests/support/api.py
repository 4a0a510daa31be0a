"""A Messages API on loopback that is as strict as the real one, and says what a test tells it to."""

import itertools
import json
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.rules import Rejected, blocks_of, check_request, signed

_ids = itertools.count(1)


def text(words):
    return {"type": "text", "text": words}


def thinking(words="Let me think."):
    return {"type": "thinking", "thinking": words}


def call(tool, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids):06d}", "name": tool, "input": arguments}


@dataclass
class Say:
    """A reply. A string, a block or a list of them stands for one with the usual stop reason."""

    content: list
    stop_reason: str | None = None
    usage: dict = field(default_factory=lambda: {"input_tokens": 100, "output_tokens": 20})
    gate: threading.Event | None = None  # the stream waits for it before its last events
    cut: str | None = None  # how the stream breaks off instead of ending: "eof", "drop" or "error"


@dataclass
class Raw:
    """A response, byte for byte."""

    body: str | bytes
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


def error(status, kind, message, **headers):
    body = json.dumps({"type": "error", "error": {"type": kind, "message": message}})
    return Raw(body, status, headers={name.replace("_", "-"): value for name, value in headers.items()})


def results_in(body):
    """Every tool_result block of a request, in order."""
    blocks = (block for message in body["messages"] for block in blocks_of(message["content"]))
    return [block for block in blocks if block["type"] == "tool_result"]


def sse(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def events_of(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = block | {"text": ""}, _deltas("text_delta", "text", block["text"])
        elif block["type"] == "thinking":
            start = block | {"thinking": "", "signature": ""}
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "tool_use":
            start, deltas = (
                block | {"input": {}},
                _deltas("input_json_delta", "partial_json", json.dumps(block["input"])),
            )
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"].get("output_tokens", 0)}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _deltas(kind, key, whole):
    return [{"type": kind, key: whole[n : n + 16]} for n in range(0, len(whole), 16)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(raw) < length:
            raise ConnectionResetError
        body = json.loads(raw)
        answer = self.server.answer(self.path, self.headers, raw, body)
        if isinstance(answer, Raw):
            return self._send(answer)
        content = signed(body, answer.content)
        usual = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": body["model"]}
        message |= {"content": content, "stop_reason": answer.stop_reason or usual, "usage": answer.usage}
        if body.get("stream"):
            return self._stream(list(events_of(message)), answer)
        if answer.gate:
            answer.gate.wait(60)
        return self._send(Raw(json.dumps(message)))

    def _send(self, raw):
        data = raw.body if isinstance(raw.body, bytes) else raw.body.encode()
        self.send_response(raw.status)
        for name, value in {"content-type": raw.content_type, "content-length": len(data), **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events, say):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._chunk(b"".join(map(sse, events[:-2])))
        if say.gate:
            say.gate.wait(60)
        if say.cut == "drop":
            self.close_connection = True
            return
        if say.cut == "error":
            self._chunk(sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}))
        elif not say.cut:
            self._chunk(b"".join(map(sse, events[-2:])))
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class Api(ThreadingHTTPServer):
    """Answers from `script` while it lasts, then by calling `model` with the request body."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script = deque()
        self.model = lambda body: "Done."
        self.requests = []
        self.raw_requests = []  # (path, headers, bytes)
        self.rejections = []
        self.foreign_signatures = set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def say(self, *answers):
        self.script.extend(answers)

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, headers, raw, body):
        with self._lock:
            self.requests.append(body)
            self.raw_requests.append((path, headers, raw))
            try:
                check_request(body, self.foreign_signatures)
            except Rejected as rejection:
                self.rejections.append(str(rejection))
                return error(400, "invalid_request_error", str(rejection))
            answer = self.script.popleft() if self.script else self.model
        answer = answer(body) if callable(answer) else answer
        if isinstance(answer, Say | Raw):
            return answer
        blocks = answer if isinstance(answer, list) else [answer]
        return Say([text(block) if isinstance(block, str) else block for block in blocks])

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # tests cancel and kill clients mid-stream
            super().handle_error(request, address)
