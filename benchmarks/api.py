"""A fake Messages API on loopback. It prints its port, and follows the last marker in each request:

    @@tools=N@@       call `probe` until the history holds N results, then answer
    @@tools=N,MS@@    the same, after waiting MS milliseconds for each reply
    @@markdown=N@@    stream N deltas of four characters at once; also `korean` and `code`
    @@markdown=N,R@@  the same, at R deltas a second

With no marker it says "ok". A body is searched and never parsed, so that a long history costs it little.
Chat Completions and Responses always stream the next call of `probe`.
A GET gives the time at which each request since the last GET had arrived.
"""

import json
import re
import sys
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks import exchanges
from benchmarks.texts import answer

Json = dict[str, Any]

_MARKER = re.compile(rb"@@(\w+)=(\d+)(?:,(\d+))?@@")
_STREAM = re.compile(rb'"stream":\s*true')
_arrivals: list[float] = []


def message_of(blocks: list[Json], number: int) -> Json:
    return {
        "id": f"msg_{number:06d}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-6",  # one that has a price
        "content": blocks,
        "stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 10 + number, "output_tokens": 10},
    }


def events_of(message: Json, piece: int) -> list[bytes]:
    events: list[Json] = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        if text := block.get("text"):
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": text[n : n + piece]} for n in range(0, len(text), piece)]
        else:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events += [{"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}}, {"type": "message_stop"}]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


@cache
def _long_answer(kind: str, deltas: int) -> list[bytes]:
    return events_of(message_of([{"type": "text", "text": answer(kind, 4 * deltas)}], 0), 4)


def _next_in_loop(done: int, wanted: int) -> Json:
    if done >= wanted:
        return message_of([{"type": "text", "text": "ok"}], done)
    reply, _ = exchanges.in_messages(done)
    return message_of(reply["content"], done)


def _chat_events(done: int) -> list[bytes]:
    reply, _ = exchanges.in_chat(done)
    delta = reply | {"tool_calls": [call | {"index": 0} for call in reply["tool_calls"]]}
    chunk = {"id": f"chat_{done}", "choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}
    return [f"data: {json.dumps(chunk)}\n\n".encode(), b"data: [DONE]\n\n"]


def _responses_events(done: int) -> list[bytes]:
    *output, _ = exchanges.in_responses(done)
    response = {"id": f"resp_{done}", "object": "response", "status": "completed", "output": output}
    return [f"data: {json.dumps({'type': 'response.completed', 'response': response})}\n\n".encode()]


class ApiHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._send_json(_arrivals)
        _arrivals.clear()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/v1/chat/completions":
            self._send_stream(_chat_events(body.count(b'"tool_call_id"')), 0)
            return
        if self.path == "/v1/responses":
            self._send_stream(_responses_events(body.count(b'"function_call_output"')), 0)
            return
        if not self.path.startswith("/v1/messages"):
            self.send_error(404)
            return
        _arrivals.append(time.monotonic())
        markers = _MARKER.findall(body)
        kind, count, rate = markers[-1] if markers else (b"tools", b"0", b"")
        if kind != b"tools":
            self._send_stream(_long_answer(kind.decode(), int(count)), int(rate or 0))
            return
        if rate:
            time.sleep(int(rate) / 1000)
        message = _next_in_loop(body.count(b'"tool_use_id"'), int(count))
        if _STREAM.search(body):
            self._send_stream(events_of(message, 64), 0)
        else:
            self._send_json(message)

    def _send_json(self, value: object) -> None:
        data = json.dumps(value).encode()
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(data)
        self.wfile.write(head + data)

    def _send_stream(self, events: list[bytes], rate: int) -> None:
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        chunks = [head, *(b"%x\r\n%s\r\n" % (len(event), event) for event in events), b"0\r\n\r\n"]
        if not rate:
            self.wfile.write(b"".join(chunks))
            return
        began = time.monotonic()
        for n, chunk in enumerate(chunks):
            time.sleep(max(0, began + n / rate - time.monotonic()))
            self.wfile.write(chunk)


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed in mid-request
            super().handle_error(request, client_address)


if __name__ == "__main__":
    server = ApiServer(("127.0.0.1", 0), ApiHandler)
    _long_answer("markdown", 5000)
    print(server.server_port, flush=True)
    server.serve_forever()
