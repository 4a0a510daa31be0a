"""The Messages API's rules for a request, written apart from the product so that they can catch it out."""

import hashlib
import json
import re

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if key != "cache_control" and item is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else value


class Fingerprint:
    """A signature covers the system prompt, the tools and every block before its own."""

    def __init__(self, body):
        self._hash = hashlib.sha256()
        self.add("preamble", [blocks_of(body.get("system") or []), body.get("tools") or []])

    def add(self, role, block):
        if isinstance(block, dict) and block["type"] == "text" and not block["text"].strip():
            return  # it cannot be sent back
        self._hash.update(json.dumps([role, _plain(block)], sort_keys=True).encode())

    def sign(self, block):
        return "sig" + hashlib.sha256(self._hash.digest() + block.get("thinking", "").encode()).hexdigest()[:32]


def signed(body, content):
    """`content` as the API would answer `body`, with a signature on each thinking block that lacks one."""
    fingerprint = Fingerprint(body)
    for message in body["messages"]:
        for block in blocks_of(message["content"]):
            fingerprint.add(message["role"], block)
    result = []
    for block in content:
        if block["type"] in THINKING:
            block = {"signature" if block["type"] == "thinking" else "data": fingerprint.sign(block)} | block
        fingerprint.add("assistant", block)
        result.append(block)
    return result


def check_request(body, foreign_signatures=()):
    """Raise `Rejected` where the API would answer 400. `foreign_signatures` are accepted wherever they stand."""
    require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
    require(not body.keys() & {"temperature", "top_p", "top_k"}, "sampling parameters are not supported")
    require(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 blocks with cache_control may be provided")
    _check_text(blocks_of(body.get("system") or []), "system")
    _check_tools(body.get("tools", []))
    turns = _merged(body["messages"])
    require(turns and turns[0][0] == "user", "messages: the first message must use the user role")
    _check_pairs(turns)
    _check_signatures(body, turns, foreign_signatures)
    role, last = turns[-1]
    if role == "assistant":
        text = last[-1].get("text", "")
        require(text == text.rstrip(), "final assistant content cannot end with trailing whitespace")
        paused = any(block["type"] in (*SERVER_CALLS, "compaction") for block in last)
        require(paused, "This model does not support assistant message prefill")


def _check_text(blocks, where):
    for block in blocks:
        require(block["type"] != "text" or block["text"].strip(), f"{where}: text blocks must not be blank")


def _check_tools(tools):
    names = [tool["name"] for tool in tools if "name" in tool]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for tool in tools:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool.get("name", "_")), f"tools: bad name {tool.get('name')}")
        if tool.get("type", "custom") == "custom":
            schema = tool.get("input_schema", {})
            require(schema.get("type") == "object", "input_schema.type must be object")
            require(not schema.keys() & {"oneOf", "anyOf", "allOf"}, "input_schema: no top-level combinators")


def _merged(messages):
    turns = []
    for n, message in enumerate(messages):
        role, blocks = message["role"], blocks_of(message["content"])
        require(role in ("user", "assistant", "system"), f"messages.{n}: unexpected role {role}")
        require(blocks, f"messages.{n}: all messages must have non-empty content")
        _check_text(blocks, f"messages.{n}")
        kinds = [block["type"] for block in blocks]
        if role == "assistant":
            require(kinds[-1] not in THINKING, f"messages.{n}: the final block cannot be thinking")
            require(not {"document", "tool_result"} & set(kinds), f"messages.{n}: not an assistant block")
        else:
            require(not {"tool_use", *THINKING} & set(kinds), f"messages.{n}: not a user block")
            require(not any(b["type"] == "text" and b.get("citations") for b in blocks), "user text has citations")
        if role == "system":
            require(turns and turns[-1][0] == "user", f"messages.{n}: a system message must follow a user turn")
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(blocks)
        else:
            turns.append((role, list(blocks)))
    return turns


def _check_pairs(turns):
    seen, waiting, unresolved = set(), [], set()
    for role, blocks in turns:
        if role == "assistant":
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for block in blocks:
                if block["type"] == "tool_use":
                    require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"bad tool_use id {block['id']}")
                    require(block["id"] not in seen, f"tool_use ids must be unique: {block['id']}")
                    require(isinstance(block["input"], dict), "tool_use.input must be an object")
                    seen.add(block["id"])
                elif block["type"] in SERVER_CALLS:
                    unresolved.add(block["id"])
                elif "tool_use_id" in block:
                    require(block["tool_use_id"] in unresolved, "a server result has no call")
                    unresolved.discard(block["tool_use_id"])
        elif role == "user":
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(blocks[: len(results)] == results, "tool_result blocks must come first")
            require(sorted(r["tool_use_id"] for r in results) == sorted(waiting), "tool_use and tool_result differ")
            require(not unresolved or blocks == results, "a server tool is unresolved: send only results")
            waiting = []
            for result in results:
                _check_result(result)
    require(not waiting, "tool_use ids were found without tool_result blocks immediately after")


def _check_result(result):
    content = result.get("content", "")
    require(isinstance(content, str | list), "tool_result.content must be text or blocks")
    if isinstance(content, list):
        _check_text(content, "tool_result")
    if result.get("is_error"):
        require(content, "tool_result: content cannot be empty if is_error is true")
        require(all(block["type"] == "text" for block in blocks_of(content)), "error content must be text")


def _check_signatures(body, turns, foreign_signatures):
    fingerprint = Fingerprint(body)
    for role, blocks in turns:
        for block in blocks:
            if block["type"] in THINKING:
                signature = block.get("signature", block.get("data"))
                valid = signature in foreign_signatures or signature == fingerprint.sign(block)
                require(
                    valid, "Invalid `signature` in `thinking` block. The block is bound to a different conversation"
                )
            fingerprint.add(role, block)
