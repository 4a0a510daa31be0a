import json

import pytest
from msgspec.structs import replace

from tests.support.api import call, thinking
from tests.support.story import SHOP, Story, skill, tool
from workbench.formats.reports import export
from workbench.formats.reports.privacy import PersonalMasker
from workbench.session.edits import edit_result
from workbench.session.steps import Setup, Stop

DETAILS = {
    "e-mail": ["ada.l+shop@mail.example.co.uk", "josé@example.com"],
    "card": ["4111 1111 1111 1111", "5500-0000-0000-0004", "4111111111111111", "3782 822463 10005"],
    "phone": [
        *["+1 415-555-0132", "+1 (415) 555-0132", "+821012345678", "+44 20 7946 0958", "(415) 555-0132"],
        *["555-123-4567", "415.555.0132", "1-800-555-0199", "010-1234-5678", "01012345678", "06 12 34 56 78"],
    ],
}


@pytest.mark.parametrize(("kind", "detail"), [(kind, each) for kind, details in DETAILS.items() for each in details])
def test_a_detail_is_masked_in_prose_and_in_json(kind, detail):
    masker, label = PersonalMasker({}), f"[masked: {kind} 1]"
    assert masker.text(f"Use {detail}. 연락처{detail}로") == f"Use {label}. 연락처{label}로"
    assert json.loads(masker.text(json.dumps(f"Use\n{detail}", ensure_ascii=False))) == f"Use\n{label}"


@pytest.mark.parametrize(
    "text",
    [
        "ORD-1042 ORD-415-555-0132 ORD-4111111111111111 #4111111111111111 112-1234567-1234567 1234567890",
        "2027-01-05 05.01.2027 01-05-2027 2027-01-05T10:30:00+09:00 2027-01-05 10:30:00.123456 +0900 +2027-01-05",
        "1798761600 1798761600123 1798761600.123456 1798761600123456 20270105103000",
        "192.168.100.200 v1.234.567.8901 $1,234,567.89 +12345678.90 0.4111111111111111 4111111111111112",
        "123e4567-e89b-12d3-a456-426614174000 react@18.2.0 logo@2x.png @ada phone: 2027-01-05",
    ],
)
def test_ids_dates_and_amounts_stay(text):
    assert PersonalMasker({}).text(text) == text


def test_bare_digits_are_a_phone_number_where_they_are_called_one():
    masker = PersonalMasker({})
    assert masker.text('{"phone": "4155550132"}') == '{"phone": "[masked: phone 1]"}'
    assert masker.value({"home_phone": 4155550133, "id": 4155550132, "card": 4111111111111111}) == {
        "home_phone": "[masked: phone 2]",
        "id": 4155550132,
        "card": "[masked: card 1]",
    }


def test_text_that_keeps_almost_matching_is_read_once():
    for piece in ("a", "a.", "1", "1 ", "a@", "\\n"):
        text = "@" + piece * 30_000
        assert PersonalMasker({}).text(text) == text


@pytest.mark.parametrize("format", ["markdown", "html", "otlp"])
def test_no_place_in_a_report_holds_a_detail_unless_it_is_raw(format, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainlooking")
    details = ["ada@example.com", "415-555-0132", "4111111111111111", "sk-ant-api03-" + "x" * 30, "plainlooking"]
    words = " ".join(details)
    story = Story(words, replace(SHOP, prompt=words, tools=(tool("status", words),)))
    story.reply(thinking(words), words, call("status", note=words))
    story.result(words, output=words, traceback=words)
    edit_result(story, story.trail.exchanges[0], f"{words} edited")
    story.add(Setup(blueprint=replace(SHOP, skills=(skill("refunds", words),))))
    story.add(Stop(reason="api_error", message=words, partial=words))
    raw, masked = export(story, format, raw=True), export(story, format, raw=False)
    assert [detail for detail in details if detail in raw] == details
    assert [detail for detail in details if detail in masked] == []


def test_branches_that_differ_only_in_an_address_still_differ():
    story = Story()
    story.exchange("status", "ada@example.com")
    edit_result(story, story.trail.exchanges[0], "bob@example.com")
    assert "Differs from" in export(story, "html", raw=False)
