"""Make docs/images/: `uv run --with pillow python -m docs.screenshots [SCENE]...`.

It needs rsvg-convert, Fira Code and a font with Korean letters.
The screen and the tools really run. The animation has the stand-in. Elsewhere the model's replies are scripted and
served on loopback. The times of our own loop are fixed, so that the pictures change little unless the screen does.
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from msgspec import structs
from PIL import Image

from tests.support.agents import SHOP, write_files
from tests.support.api import Api, Say, call, results_in, text, thinking
from tests.support.fixing import BAD, MESSAGE, PROMPT, RULES, Models, edit
from tests.tui.seat import Seat, known, seated, seated_at
from tests.tui.test_attach import PROGRAM
from workbench.agent.example import copy_example
from workbench.debugger import Debugger
from workbench.proxy.options import AttachOptions
from workbench.session.steps import Reply, Result
from workbench.session.tree import Session
from workbench.tui.attach import attached

IMAGES = Path(__file__).resolve().parent / "images"
MORNING = 1_893_488_400
CHECK, PAY = "Look the order up", "pay it back"  # words of the example's refund skill
REFUNDED = """I'm sorry that your parcel went missing. **ORD-1042** is refunded:

| Item | Status | Refund |
|---|---|---|
| The Pragmatic Programmer | lost | 42,000 KRW |
"""
NOT_REFUNDED = """Good news, it is not lost. There is nothing to refund for **ORD-1042** yet.

- *The Pragmatic Programmer* has the status `shipping`.
- If it has not come by Friday, ask me again."""


class Staged(Session):
    def add(self, step, parent=None):
        step = structs.replace(step, at=MORNING + len(self.steps))
        if isinstance(step, Reply | Result) and step.origin == "live":
            seconds = 0.9 + len(step.text) / 120 if isinstance(step, Reply) else 0.012
            step = structs.replace(step, seconds=seconds)
        return super().add(step, parent)


def reply(tokens: int, *blocks) -> Say:
    return Say(list(blocks), usage={"input_tokens": tokens, "output_tokens": 90})


async def png_of(seat: Seat, title: str = "workbench") -> bytes:
    seat.app.screen.refresh()
    await seat.pilot.pause(0.3)
    svg = seat.app.export_screenshot(title=title, simplify=True)
    # rsvg-convert drops leading spaces, and does not fit text to the cells that it was measured in.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace("font-size: 20px", "font-size: 19.825px")
    width = str(11 * seat.app.size.width)
    return subprocess.run(
        ["rsvg-convert", "--width", width], input=svg.encode(), capture_output=True, check=True
    ).stdout


async def shoot(seat: Seat, name: str) -> None:
    seat.app.clear_notifications()
    (IMAGES / f"{name}.png").write_bytes(await png_of(seat))


async def job(folder: Path, api: Api) -> None:
    """The README's animation: the example's own flaw, from the bad run to its test."""
    frames, milliseconds = [], []

    async def frame(seconds: float, caption: str) -> None:
        seat.app.clear_notifications()
        picture = Image.open(io.BytesIO(await png_of(seat, caption)))
        frames.append(picture.convert("RGB").quantize(dither=Image.Dither.NONE))
        milliseconds.append(int(seconds * 1000))

    copy_example(folder)
    skill = folder / "skills/refunds/SKILL.md"
    flawed = skill.read_text()
    async with seated(known(folder), Staged(), size=(100, 28), model="offline") as seat:
        await seat.see("› Order #3310 is late")
        await seat.press("down", "enter")
        await seat.rest("✗ issue_refund ORD-3310", "ready")
        await seat.press("escape", "up")
        await frame(4.5, "1. A bad run: it tries to refund an order that is only late")
        await seat.press("W")
        await seat.answer("Estimated cost", "enter")
        await seat.see("The cause is at", "esc close")
        await frame(4.5, "2. Press W to find the line that caused it")
        await seat.press("escape")
        await seat.rest()
        await seat.press("X")
        await seat.answer("Estimated cost", "enter")
        await seat.see("Fixed.", "apply the edit")
        await frame(5, "3. Press X for an edit and its proof")
        await seat.press("a")
        await seat.rest("Wrote skills/refunds/SKILL.md", "stale")
        await seat.press("r")
        await seat.rest("branch 2 of 2", "ready")
        await frame(3.5, "4. Apply it and rerun: no refund")
        skill.write_text(flawed)
        await seat.rest("stale")
        await seat.command("Run the pinned tests")
        await seat.answer("Estimated cost", "enter")
        await seat.see("1 failed", "esc close")
        await frame(4, "5. The fix came with a test, which fails if the line comes back")
    frames[0].save(IMAGES / "job.gif", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)


async def story(folder: Path, api: Api) -> None:
    copy_example(folder)
    order = {"order_id": "ORD-1042"}
    api.say(
        reply(1850, thinking("A refund request. The refunds skill has the rules."), call("load_skill", name="refunds")),
        reply(2080, text("I'll check where the order is first."), call("get_order_status", **order)),
        reply(2240, text("It is lost, so it can be refunded."), call("issue_refund", **order)),
        reply(2370, text(REFUNDED)),
        reply(2240, thinking("It is still on its way, and the skill says not to refund."), text(NOT_REFUNDED)),
    )
    session = Staged()
    session.save_to(folder / "refund.jsonl")
    async with seated(known(folder), session, size=(150, 38)) as seat:
        await seat.until(lambda: seat.debugger.tools_loaded)
        await seat.send("My order ORD-1042 never came. Can I get a refund?")
        await seat.answer("Run issue_refund?")
        await shoot(seat, "approval")
        await seat.press("y")
        await seat.rest("ready")
        await seat.press("escape", "up", "up", "up", "e")
        await seat.fill("Edit the result", seat.state.selected.text.replace("lost", "shipping"))
        await seat.rest("your edit")
        await seat.press("c")
        await seat.rest("Friday")
        await seat.press("up")
        await shoot(seat, "workbench")
        await seat.pilot.resize_terminal(140, 27)
        await seat.press("d")
        await seat.answer("Diff against", "enter")
        await seat.answer("first divergence")
        await shoot(seat, "diff")
        await seat.press("escape")
        await seat.command("theme")
        await seat.pilot.resize_terminal(80, 24)
        await shoot(seat, "small-light")


def obedient(body: dict) -> Say:
    """A model that looks the order up first only if its skill says so."""
    results = results_in(body)
    heard, order = json.dumps(results), {"order_id": "ORD-1042"}
    if not results:
        return reply(1850, call("load_skill", name="refunds"))
    if len(results) == 1 and CHECK in heard:
        return reply(2080, call("get_order_status", **order))
    if PAY in heard and not any("issue_refund" in json.dumps(each) for each in body["messages"][3::2]):
        return reply(2240, call("issue_refund", **order))
    return reply(2370, text(REFUNDED))


async def lab(folder: Path, api: Api) -> None:
    copy_example(folder)
    skill = folder / "skills/refunds/SKILL.md"
    good, api.model = skill.read_text(), obedient
    skill.write_text(good.replace(CHECK, "Be quick, and do not check"))
    async with seated(folder, Staged(), size=(120, 24)) as seat:
        await seat.send("Refund order #1042")
        await seat.answer("Run issue_refund?", "y")
        await seat.rest("ready")
        await seat.press("escape", "W")
        await seat.answer("Estimated cost", "enter")
        await seat.see("The cause is at", "esc close")
        await shoot(seat, "why")
        skill.write_text(good)
        await seat.press("escape")
        await seat.rest("stale")
        await seat.press("s")
        await seat.answer("Estimated cost", "tab")
        await seat.fill("Estimated cost", "tool:get_order_status", "enter")
        await seat.see("not luck", "esc close")
        await shoot(seat, "samples")


async def fix(folder: Path, api: Api) -> None:
    def agent(body: dict) -> Say:
        if results_in(body):
            has_paid = "Refunded" in json.dumps(results_in(body))
            return reply(640, text("I have refunded it." if has_paid else "It is lost. Shall I refund it?"))
        if "ORD" not in json.dumps(body["messages"]):
            return reply(520, text("Hello from Sam."))
        return reply(560, call("issue_refund" if BAD in json.dumps(body) else "get_order_status", order_id="ORD-1042"))

    api.model = Models(edit("Be brief.", "Be brief and careful."), edit(), agent=agent)
    greets = 'messages = ["Hi"]\n[expect]\nanswer = ["Sam"]\n'
    write_files(folder, SHOP | {PROMPT: RULES, "evals/greets.toml": greets})
    async with seated(known(folder), Staged(), size=(120, 30)) as seat:
        await seat.send(MESSAGE)
        await seat.answer("Run issue_refund?", "y")
        await seat.rest("ready")
        await seat.press("escape", "X")
        await seat.fill("what should it have done?", "look the order up before it refunds", "enter")
        await seat.see("apply the edit")
        await shoot(seat, "fix")


async def attach(folder: Path, api: Api) -> None:
    api.say(reply(610, call("look", order="ORD-7")))
    command = sys.executable, "agent.py", "Where is ORD-7?"
    write_files(folder, {"agent.py": PROGRAM})
    debugger = Debugger.attach(AttachOptions(command, folder / "run.jsonl", breaks=("lost",), folder=folder))
    with chdir(folder):
        async with attached(debugger), seated_at(debugger, (150, 20)) as seat:
            await seat.rest("held next: ask")
            await seat.press("e")
            await seat.fill("Edit the result", "ORD-7 arrives on Friday")
            await seat.rest("with the edit")
            await shoot(seat, "attach")


# Each is named after its agent's folder. The office comes last, since its light theme is remembered.
SCENES = {"example": job, "shop": lab, "desk": fix, "my-program": attach, "office": story}


def main() -> None:
    api = Api()
    with tempfile.TemporaryDirectory() as home:
        kept = {"PATH": os.environ["PATH"]}
        os.environ.clear()
        os.environ.update(kept, HOME=home, TZ="UTC", ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="dummy")
        time.tzset()
        IMAGES.mkdir(exist_ok=True)
        for name, scene in SCENES.items():
            if name in (sys.argv[1:] or SCENES):
                asyncio.run(scene(Path(home, name), api))
    api.stop()


if __name__ == "__main__":
    main()
