from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tests.support.api import call, thinking
from tests.support.story import SHOP, Story, skill
from workbench.exporters import export
from workbench.session.edits import edit_result
from workbench.session.steps import Setup, Start, Stop
from workbench.session.tree import Session

HOSTILE = "</pre><script>x</script> ![a](http://127.0.0.1:9/a) List<String> &amp; \x1b[2J\u202e\n````\n<img src=x>"


class Page(HTMLParser):
    """A report as a browser gets it."""

    def __init__(self, session, format):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        report = export(session, format, raw=False)
        self.feed(report if format == "html" else MarkdownIt().render(report))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_report_tells_the_current_branch_in_order(story, format):
    text = Page(story, format).text
    for words in (
        *["Where is ORD-7?", "You help a shop.", "Look it up.", "Calls status", '-  "status": "shipping"'],
        *["+Ask billing.", "Result of ledger", "Timed out", "allowed by the user", "cost unknown", "I refunded it."],
    ):
        assert words in text
        text = text.partition(words)[2]


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_everyones_text_stays_text(format):
    story = Story(HOSTILE, replace(SHOP, prompt=HOSTILE))
    story.reply(thinking(HOSTILE), HOSTILE, call(HOSTILE, note=HOSTILE), {"type": HOSTILE}, model=HOSTILE)
    story.add(Start(consent=HOSTILE))
    story.result(HOSTILE, output=HOSTILE)
    edit_result(story, story.branch, story.history.invocations[0], HOSTILE * 2)
    story.add(Setup(spec=replace(SHOP, skills=(skill(HOSTILE, HOSTILE),))))
    story.add(Stop.from_code(HOSTILE, message=HOSTILE))
    page = Page(story, format)
    assert not page.tags & {"script", "img"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert HOSTILE.replace("\x1b", "␛").replace("\u202e", "<U+202E>") in page.text
    assert "\x1b" not in page.text


def test_a_fence_that_a_reply_leaves_open_does_not_swallow_the_next_step():
    story = Story()
    story.reply("```python\nprint(")
    story.user("Is 2*3*4 _big_?")
    page = MarkdownIt().render(export(story, "markdown", raw=False))
    assert "<h3>3. User</h3>" in page
    assert "2*3*4 _big_" in page


def test_the_page_holds_every_branch_once_with_its_diff(story):
    story.rerun_recorded()
    story.switch(story.branches[1])
    page = Page(story, "html")
    assert "It ships." in page.text
    assert "Differs from Branch 1: original" in page.text
    assert "Behaved the same as Branch 2: edit status" in page.text
    assert page.text.count("first divergence") == 1
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert {value[1:] for name, value in page.attributes if name == "href"} <= set(ids)


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_an_empty_session_has_a_report(format):
    assert "Empty session" in Page(Session(), format).text
