"""What is on the screen: any text, at any size, reached by key or mouse."""

import json
import re
from pathlib import Path

import pytest
from rich.cells import cell_len
from textual import events

from tests.support.agents import write_files
from tests.support.api import call, text
from tests.support.story import Story
from tests.tui.seat import seated
from workbench.session.steps import Notice, Stop
from workbench.tui.actions.table import ACTIONS
from workbench.tui.lines import blocks
from workbench.tui.lines.markdown import StreamingMarkdown
from workbench.tui.theme import LIGHT, THEMES

AWKWARD = "[/some/path] x [b + y <thinking> \x1b[2J 10%\r20% \u202e"
SHOWN = "[/some/path] x [b + y <thinking> ␛[2J 10%␍20% <U+202E>"
MARKDOWN = """# 제목

Some **bold**, `code`, List<String> and a [link](https://example.com).
[note]: kept

1. one
   - inner
2. two

> quoted

```python
def f():

    return 1
```
| a | b |
|---|---|
| 한글 | 2 |
"""


def laid_out(section, width=70):
    return [line.text.rstrip() for block in section for line in block.lines(width)]


def test_markdown_hides_nothing_and_looks_the_same_however_it_arrives():
    expected = [
        *["제목", "", "Some bold, code, List<String> and a link (https://example.com).", "[note]: kept", ""],
        *["1. one", "   • inner", "2. two", "", "│ quoted", "", " def f():", "", "     return 1", ""],
        *["a     b", "────  ─", "한글  2"],
    ]
    assert laid_out(StreamingMarkdown(MARKDOWN).blocks) == expected
    arriving = StreamingMarkdown()
    for character in MARKDOWN:
        arriving.feed(character)
        assert "```" not in "".join(laid_out(arriving.blocks))
    assert laid_out(arriving.blocks) == expected


@pytest.mark.parametrize(
    "source", ["```\n" + "x = 1\n" * 500, "- x\n" * 3000, "x " * 9000], ids=["code", "list", "line"]
)
def test_a_long_block_that_streams_is_closed_as_it_goes(source):
    markdown = StreamingMarkdown(source)
    before = markdown.blocks
    markdown.feed("y")
    assert len(before) > 2
    assert markdown.blocks[: len(before) - 1] == before[:-1]
    assert "".join(laid_out(before)).count("x") == source.count("x")


@pytest.mark.parametrize(
    "source", ["", "a\n\nb", "line\n" * 4000 + "end", "한글" * 9000, ("x" * 700 + "\n") * 40 + "end"], ids=len
)
def test_long_text_is_cut_into_chunks_with_nothing_lost(source):
    lines = laid_out(blocks.long_text(source))
    assert "".join(lines) == source.replace("\n", "")
    assert lines.count("") == source.count("\n\n")
    assert all(cell_len(line) <= 70 for line in lines)


async def test_text_from_anywhere_is_shown_literally(bare):
    write_files(bare, {"skills/odd.md": "[/some/path] [id=1,state=CLOSED]"})
    story = Story(AWKWARD)
    story.reply(AWKWARD.replace("\r", ""), call("[/b]", value=AWKWARD))
    result = story.result(AWKWARD, is_error=True, output=AWKWARD)
    story.add(Stop.from_code("[/i]", message=AWKWARD, failed=True))
    async with seated(bare, story, size=(240, 40)) as seat:
        await seat.see(SHOWN, "✗ [/b]", "■ [/i]", "[b + y <thinking> ␛[2J 10%20%", within=seat.main.chat)
        await seat.see(SHOWN, within=seat.main.inspector)
        await seat.type("\x1b[H")
        await seat.press("escape", "b", "m")
        await seat.see("Breakpoint set: tool:[/b]", "[/some/path] [id=1,state=CLOSED]", "␛[H")
        await seat.press("1", "e")
        await seat.answer("Edit the result of [/b]")
        assert not re.search("[\x00-\x1f\u202e]", "".join(seat.lines))
        await seat.press("ctrl+s")
        await seat.rest("Nothing was changed")
    assert story.steps[result.id].content == AWKWARD


async def test_marks_tell_how_a_result_came_about(bare):
    story = Story()
    story.reply(call("a"), call("b"), call("c"))
    old = story.result("x", 0, untrusted=True)
    story.result("x", 1, origin="cached")
    story.result("x", 2, retries=("Timed out.",))
    story.add(Notice(content=[text("It is old.")], stale=(old.id,)))
    async with seated(bare, story) as seat:
        await seat.see("✓ a untrusted expired", "✓ b cached", "✓ c retried 1×", within=seat.main.history)


async def test_only_what_is_visible_is_laid_out(bare, monkeypatch):
    story = Story()
    for n in range(1000):
        story.reply(f"Answer {n}.")
        story.user(f"Question {n}?")
    story.invocation("status", "x" * 10_000_000 + "THE END")
    layouts = []
    lines = blocks.Block.lines
    monkeypatch.setattr(blocks.Block, "lines", lambda block, width: layouts.append(block) or lines(block, width))
    async with seated(bare, story) as seat:
        await seat.see("Question 999?", "10,000,007 characters", "steps stale")
        await seat.press("escape", "3", "end")
        await seat.see("END", within=seat.main.inspector)
        await seat.press("1", "home")
        await seat.see("Answer 0.", within=seat.main.chat)
        await seat.press("pagedown", "i")
        await seat.see("you · step 39", "enter send")
        assert len(set(layouts)) < 1000
        layouts.clear()
        await seat.press(*"zzz")
        await seat.see("zzz")
        assert layouts == []


async def test_the_mouse_alone_scrolls_selects_and_copies(bare):
    story = Story("한글 first words")
    story.reply("\n\n".join(f"Paragraph {n}." for n in range(60)))
    async with seated(bare, story, size=(80, 24)) as seat:
        chat = seat.main.chat.view
        await seat.see("Paragraph 59.")
        for _ in range(3):
            chat.post_message(events.MouseScrollUp(chat, 1, 1, 0, 0, 0, False, False, False))
        await seat.until(lambda: "Paragraph 59." not in seat.text(chat))
        await seat.pilot.click(chat, offset=(chat.size.width - 1, 0))
        await seat.see("한글 first words", within=chat)
        await seat.pilot.mouse_down(chat, offset=(1, 1))
        await seat.pilot.hover(chat, offset=(10, 1))
        await seat.pilot.mouse_up(chat, offset=(10, 1))
        await seat.until(lambda: seat.app.clipboard == "한글 first")
        seat.app.clear_notifications()

        await seat.click("1 you")
        await seat.click("3 inspector")
        await seat.see("you · step 1")
        await seat.click("Context")
        await seat.see("what fills it")
        await seat.click("menu")
        await seat.click("Edit the selected result")
        await seat.see("Edit which?")
        await seat.click("prompts/system.md:1")
        await seat.see("Saving writes the file")


async def test_panes_help_and_theme_by_keyboard(bare):
    async with seated(bare) as seat:
        main = seat.main
        for key, pane in [("tab", main.history), ("2", main.chat), ("tab", main.inspector), ("shift+tab", main.chat)]:
            await seat.press(key)
            assert seat.app.focused is pane.view
        await seat.press("z")
        await seat.until(lambda: "History" not in seat.text())
        await seat.press("z", "?")
        await seat.answer("Help", "end")
        await seat.see("is:diverged")
        await seat.press("escape", ":")
        await seat.fill("Commands", "theme", "enter")
        await seat.until(lambda: seat.app.theme == LIGHT)
    async with seated(bare, size=(50, 24)) as seat:
        await seat.see("Try this", "escape")
        x, y = seat.place("escape")
        assert seat.app.screen.get_style_at(x, y).color.name == THEMES[LIGHT][0].accent


async def test_the_box_takes_every_letter_and_many_lines_and_remembers(api, bare):
    letters = "".join(key for action in ACTIONS.listed for key in action.shown_keys if len(key) == 1 and key.isascii())
    async with seated(bare) as seat:
        await seat.press(*letters, "ctrl+j", "한", "enter")
        await seat.rest("Done.")
        await seat.press("x", "up")
        assert seat.main.box.text == f"{letters}\n한"
        await seat.press("down")
        assert seat.main.box.text == "x"
    assert api.requests[0]["messages"][0]["content"][0]["text"] == f"{letters}\n한"


def test_every_clickable_word_names_an_action():
    sources = [path.read_text() for path in (Path(__file__).parents[2] / "workbench/tui").rglob("*.py")]
    linked = {name for source in sources for name in re.findall(r'\blink\("(\w+)"', source)}
    assert linked
    assert linked <= ACTIONS.by_name.keys()


def test_no_key_and_no_name_has_two_actions():
    keys = [key for action in ACTIONS.listed for key in [action.chord, *action.keys.split()] if key]
    assert len(keys) == len(set(keys))
    assert all(ACTIONS.by_name[action.name] is action for action in ACTIONS.listed)


def test_the_manual_lists_the_keys_as_they_are():
    rows = []
    for row in ACTIONS.rows:
        keys = " ".join(f"`{key}`" for key in [*row.shown_keys, *row.shown_chord.split()])
        if keys:
            rows.append(f"| {keys} | {row.about} |")
    manual = (Path(__file__).parents[2] / "docs/debugging.md").read_text()
    assert manual.partition("| Keys | Action |\n|---|---|\n")[2].partition("\n\n")[0].splitlines() == rows


async def test_the_menu_lists_what_applies_and_a_search_finds_the_rest(bare):
    async with seated(bare) as seat:
        await seat.press("ctrl+p")
        await seat.answer("Commands")
        await seat.see("run the pinned tests", "Try a tool by hand")
        assert "Cancel at once" not in seat.text()
        await seat.fill("Commands", "go to the inspector", "enter")
        await seat.until(lambda: seat.main.inspector.has_class("focused"))


def test_a_long_line_of_json_is_cut_between_characters_and_loses_none():
    word = "한글" * 9000
    lines = [
        strip.text for block in blocks.data(json.dumps({"k": word}, ensure_ascii=False)) for strip in block.lines(60)
    ]
    assert "".join("".join(lines).split()) == f'{{"k":"{word}"}}'
    assert lines[2].startswith("  ")


async def test_a_small_screen_keeps_the_words_that_tell_steps_apart(api, bare):
    reads = [call("read", path=f"/home/someone/work/project/src/{name}.py") for name in ("first", "second")]
    api.say(*reads, "Your order is lost, so I have paid it back.", "Your order is late, so I have paid nothing.")
    async with seated(bare, size=(80, 24)) as seat:
        await seat.send("Where is it?")
        await seat.rest("paid it back", "ready")
        await seat.see("read …/first.py", "read …/second.py", within=seat.main.history)
        await seat.press("escape", "G")
        await seat.answer("From the selected step", "s")
        await seat.rest("paid nothing", "ready")
        await seat.press("d")
        await seat.answer("Diff against", "enter")
        await seat.see("They differ", "1 user Where is it?", "first divergence")
        segments = [segment for strip in seat.app.screen._compositor.render_strips() for segment in strip]
        stressed = " ".join(segment.text.strip() for segment in segments if segment.style and segment.style.bold)
        assert "lost" in stressed and "late" in stressed and "have" not in stressed
