"""A small agent of somebody else's, which speaks any of the three wire formats and changes each file on its way."""

import ast
import json
import random
from urllib.request import Request, urlopen

TEMPLATE, CONSTANT, STYLE = "prompts/system.j2", "app.py", "notes/style.md"
CUT, WORK = "skills/cut/SKILL.md", "work.txt"
# What its tool `read` makes of each file.
LAYOUTS = {
    "skills/numbered/SKILL.md": lambda text: "\n".join(f"{n:>3}: {line}" for n, line in enumerate(text.split("\n"), 1)),
    "skills/escaped/SKILL.md": lambda text: json.dumps({"text": text}),
    "skills/listed/SKILL.md": lambda text: json.dumps(text.split("\n"), ensure_ascii=False),
    "skills/listed/reference.md": str,
    CUT: lambda text: text[:130] + "[cut]",
    WORK: str,
}
FILES = [TEMPLATE, CONSTANT, STYLE, *LAYOUTS]
PHRASES = ['say "sorry" once', "pay in € at once", "ask before you act", "keep it short & kind", "look it up first"]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PATHS = {"messages": "/v1/messages", "chat": "/chat/completions", "responses": "/responses"}


class Project:
    """The program's files, each a list of lines that occur nowhere else."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self._count = 100
        self.lines = {file: [self.new_line() for _ in range(self.random.randint(3, 6))] for file in FILES}
        for file in FILES:
            self.save(file)

    def new_line(self):
        self._count += 1
        return f"Rule <{self._count}> is to {self.random.choice(PHRASES)}."

    def text_of(self, file):
        body = "\n".join(self.lines[file])
        if file == TEMPLATE:
            return f"You help {{{{ name }}}} with orders.\n{body}\n"
        if file == CONSTANT:
            return f'import sys\n\nRULES = """{body}\n"""\nsys.exit("This file must never be run.")\n'
        return f"---\nowner: me\n---\n\n{body}\n\n" if file == STYLE else body

    def save(self, file, *, as_windows=False):
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        encoding, newline = ("utf-8-sig", "\r\n") if as_windows else ("utf-8", "\n")
        path.write_text(self.text_of(file), encoding=encoding, newline=newline)

    def prompt(self):
        rules = ast.parse(self.text_of(CONSTANT)).body[1].value.value
        return self.text_of(TEMPLATE).replace("{{ name }}", "Ann") + "\n# Rules\n" + rules

    def message(self):
        return f"<style>\n{self.text_of(STYLE).split('---')[2].strip()}\n</style>\nDo the work."

    def read(self, file):
        return LAYOUTS[file](self.text_of(file))


def run_program(project, wire_format, base_url):
    """Ask the model, and answer its calls, until it makes none."""
    body = _first_request(project, wire_format)
    entries = body.get("messages") or body["input"]
    while True:
        headers = {"content-type": "application/json", "x-api-key": "dummy", "authorization": "Bearer dummy"}
        with urlopen(Request(base_url + PATHS[wire_format], json.dumps(body).encode(), headers)) as response:
            reply = json.load(response)
        following = _NEXT_ENTRIES[wire_format](reply, project.read)
        if not following:
            return
        entries += following


def _first_request(project, wire_format):
    user = {"role": "user", "content": project.message()}
    read = {"name": "read", "description": "Reads."}
    if wire_format == "messages":
        fields = {"model": "claude-opus-5-6", "max_tokens": 99, "system": project.prompt()}
        return fields | {"tools": [read | {"input_schema": SCHEMA}], "messages": [user]}
    read["parameters"] = SCHEMA
    if wire_format == "chat":
        messages = [{"role": "system", "content": project.prompt()}, user]
        return {"model": "theirs", "seed": 7, "tools": [{"type": "function", "function": read}], "messages": messages}
    fields = {"model": "theirs", "instructions": project.prompt(), "top_p": 0.5}
    return fields | {"tools": [read | {"type": "function"}], "input": [user]}


def _after_message(reply, read):
    last = reply["content"][-1]
    if last["type"] != "tool_use":
        return []
    result = {"type": "tool_result", "tool_use_id": last["id"], "content": read(last["input"]["path"])}
    return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]


def _after_completion(reply, read):
    message = reply["choices"][0]["message"]
    if not message["tool_calls"]:
        return []
    call = message["tool_calls"][0]
    result = read(json.loads(call["function"]["arguments"])["path"])
    return [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


def _after_response(reply, read):
    last = reply["output"][-1]
    if last["type"] != "function_call":
        return []
    result = read(json.loads(last["arguments"])["path"])
    return [*reply["output"], {"type": "function_call_output", "call_id": last["call_id"], "output": result}]


_NEXT_ENTRIES = {"messages": _after_message, "chat": _after_completion, "responses": _after_response}


def texts_in(body):
    """A request's prompt, its message and each of its results, in any of the formats."""
    texts = [body[field] for field in ("system", "instructions") if field in body]
    for entry in body.get("messages") or body["input"]:
        if entry.get("role") in ("system", "user", "tool") or "output" in entry:
            texts.append(entry.get("output", entry.get("content")))
    return [_text_of(each) for each in texts]


def _text_of(content):
    if isinstance(content, str):
        return content
    return "".join(_text_of(part.get("text", part.get("content"))) for part in content)
