"""Chat Completions and Responses on loopback, as strict as the real servers that a test names.

It answers from a script of blocks, like `tests.support.api.Api`, and shares no code with the product.
"""

import itertools
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.api import Raw, Say, sse, text
from tests.support.rules import Rejected

_ids = itertools.count(1)
_CHAT_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name", "refusal"}
_MESSAGES_ONLY = {"system", "thinking", "cache_control", "output_config", "stop_sequences"}


def require(condition, message):
    if not condition:
        raise Rejected(message)


def stream(*events, done=True):
    """A Chat Completions stream, event for event."""
    lines = [json.dumps(event) for event in events] + (["[DONE]"] if done else [])
    return Raw("".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


def chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]} | fields


def pieces(whole):
    return [whole[n : n + 8] for n in range(0, len(whole), 8)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        length = int(self.headers["content-length"])
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionResetError
        answer = self.server.answer(self.path, self.headers, raw)
        data = answer.body if isinstance(answer.body, bytes) else answer.body.encode()
        self.send_response(answer.status)
        for name, value in {"content-type": answer.content_type, "content-length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


class OpenAIApi(ThreadingHTTPServer):
    """`kind` says which server Chat Completions is like:

    - "plain" refuses message fields that it does not know, and a limit past its small context window, as vLLM does.
    - "reasoning" refuses `max_tokens`.
    - "deepseek" wants `reasoning_content` back on each reply with calls, and "gemini" its `thought_signature`.

    Responses always reasons, wants its encrypted reasoning back, and remembers a response unless `store` is false.
    """

    def __init__(self, kind="plain"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind = kind
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.script = deque()
        self.model = lambda body: "Done."
        self.requests = []
        self.raw_requests = []  # (path, headers, bytes)
        self.rejections = []
        self._added = {}  # what this server added to a reply, by the id of its call or item
        self._stored = {}  # the items so far, by response id
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def say(self, *answers):
        self.script.extend(answers)

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, headers, raw):
        body = json.loads(raw)
        self.requests.append(body)
        self.raw_requests.append((path, headers, raw))
        is_chat = path.endswith("/chat/completions")
        try:
            require(is_chat or path.endswith("/responses"), f"No route {path}")
            require(_MESSAGES_ONLY.isdisjoint(body), f"Unknown parameter: {_MESSAGES_ONLY.intersection(body)}")
            (self._check_chat if is_chat else self._check_responses)(body)
        except Rejected as rejection:
            self.rejections.append(str(rejection))
            return Raw(json.dumps({"error": {"type": "invalid_request_error", "message": str(rejection)}}), 400)
        answer = self.script.popleft() if self.script else self.model
        answer = answer(body) if callable(answer) else answer
        if isinstance(answer, Raw):
            return answer
        if not isinstance(answer, Say):
            blocks = answer if isinstance(answer, list) else [answer]
            answer = Say([text(block) if isinstance(block, str) else block for block in blocks])
        return (self._completion if is_chat else self._response)(body, answer)

    def _check_chat(self, body):
        if self.kind == "reasoning":
            refusal = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            require("max_tokens" not in body, refusal)
        require(body.get("max_tokens", 0) < 4096, "'max_tokens' is too large. The maximum context length is 4096.")
        known = _CHAT_FIELDS | ({"reasoning_content"} if self.kind == "deepseek" else set())
        waiting = []
        for message in body["messages"]:
            for name in message:
                require(name in known, f"property '{name}' is unsupported")
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must answer a preceding call.")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, f"These calls have no tool message: {waiting}")
            calls = message.get("tool_calls", [])
            require(calls or message.get("content"), "A message needs content or calls.")
            waiting = [call["id"] for call in calls]
            for call in calls:
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "Arguments must be an object.")
                require(self.kind == "gemini" or "extra_content" not in call, "A call has a field from elsewhere.")
            if calls and self.kind == "deepseek":
                expected = self._added.get(calls[0]["id"], "")
                require(message.get("reasoning_content") == expected, "The `reasoning_content` must be passed back.")
            if calls and self.kind == "gemini":
                signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
                expected = self._added.get(calls[0]["id"], "skip_thought_signature_validator")
                require(signature == expected, "Function call is missing a thought_signature.")
        require(not waiting, f"These calls have no tool message: {waiting}")

    def _history(self, body):
        earlier = body.get("previous_response_id")
        require(not earlier or earlier in self._stored, f"Previous response with id '{earlier}' not found.")
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        return self._stored.get(earlier, []) + items

    def _check_responses(self, body):
        require({"messages", "max_tokens", "stop"}.isdisjoint(body), "Unknown parameter of Chat Completions.")
        require(all("function" not in tool for tool in body.get("tools", ())), "Missing parameter: 'tools[0].name'.")
        items = self._history(body)
        ids = [item.get("id") for item in items]
        for item, following in zip(items, [*ids[1:], None], strict=True):
            if item.get("type") == "reasoning":
                require(item["id"] in self._added, "The encrypted content could not be verified.")
                if body.get("store") is False:
                    require(item.get("encrypted_content") == f"sealed {item['id']}", f"Item {item['id']} not found.")
                require(following == self._added[item["id"]], "Reasoning was provided without its following item.")
            for part in item["content"] if "role" in item and isinstance(item.get("content"), list) else ():
                start = ("output_", "refusal") if item["role"] == "assistant" else "input_"
                require(part["type"].startswith(start), f"Invalid value: '{part['type']}'.")
        for reasoning, follower in self._added.copy().items():  # another request may be adding one
            require(follower not in ids or reasoning in ids, f"{follower} was provided without its reasoning.")
        calls = [item["call_id"] for item in items if item.get("type", "").endswith("_call")]
        outputs = [item["call_id"] for item in items if item.get("type", "").endswith("_call_output")]
        require(sorted(calls) == sorted(outputs), "Each call needs one output, and each output a call.")

    def _completion(self, body, say):
        message = {"role": "assistant", "content": "".join(block.get("text", "") for block in say.content) or None}
        calls = [
            {"id": f"functions.{block['name']}:{next(_ids)}", "type": "function", "function": _function(block)}
            for block in say.content
            if block["type"] == "tool_use"
        ]
        added = f"A private thought, number {next(_ids)}."
        if self.kind == "deepseek":
            message["reasoning_content"] = added
        if calls and self.kind == "gemini":
            calls[0]["extra_content"] = {"google": {"thought_signature": added}}
        if calls and self.kind in ("deepseek", "gemini"):
            self._added[calls[0]["id"]] = added
        finish = "length" if say.stop_reason == "max_tokens" else "stop"
        if calls and finish == "stop":
            finish = "tool_calls"
        usage = {"prompt_tokens": say.usage["input_tokens"], "completion_tokens": say.usage["output_tokens"]}
        usage |= {"total_tokens": sum(usage.values())} | {"cost": say.usage.get("cost")}
        common = {"id": f"chatcmpl-{next(_ids)}", "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message | {"tool_calls": calls or None}, "finish_reason": finish}
            return Raw(json.dumps(chunk({}, **common, object="chat.completion", choices=[choice], usage=usage)))
        deltas = [{"role": "assistant"}]
        deltas += [
            {name: piece} for name in ("reasoning_content", "content") for piece in pieces(message.get(name) or "")
        ]
        for index, call in enumerate(calls):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        events = [*(chunk(delta, **common) for delta in deltas), chunk({}, finish, **common)]
        if body.get("stream_options", {}).get("include_usage"):
            events.append(chunk({}, **common, choices=[], usage=usage))
        return stream(*events)

    def _response(self, body, say):
        items = [_item(block) for block in say.content if block["type"] in ("text", "tool_use")]
        reasoning = {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": []}
        if "reasoning.encrypted_content" in (body.get("include") or ()):
            reasoning["encrypted_content"] = f"sealed {reasoning['id']}"
        if items:
            self._added[reasoning["id"]] = items[0]["id"]
            items.insert(0, reasoning)
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        total = say.usage["input_tokens"] + say.usage["output_tokens"]
        response = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": body["model"]}
        response |= {"status": "completed", "output": items, "usage": say.usage | details | {"total_tokens": total}}
        if say.stop_reason == "max_tokens":
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if body.get("store") is not False:
            self._stored[response["id"]] = self._history(body) + items
        if not body.get("stream"):
            return Raw(json.dumps(response))
        events = [event | {"sequence_number": number} for number, event in enumerate(_response_events(response))]
        return Raw(b"".join(map(sse, events)), content_type="text/event-stream")


def _function(block):
    return {"name": block["name"], "arguments": json.dumps(block["input"], separators=(",", ":"))}


def _item(block):
    number = next(_ids)
    if isinstance(block.get("input"), str):  # a tool that takes free text
        call = {"call_id": f"call_{number}", "name": block["name"], "input": block["input"]}
        return {"type": "custom_tool_call", "id": f"ctc_{number}"} | call
    if block["type"] == "tool_use":
        return {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"} | _function(block)
    content = [{"type": "output_text", "text": block["text"], "annotations": []}]
    return {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}


def _response_events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        empty = item | {"content": []} if item["type"] == "message" else item
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        for part in item.get("content", ()):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            yield place | {"type": "response.content_part.added", "part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield place | {"type": "response.output_text.delta", "delta": piece, "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
