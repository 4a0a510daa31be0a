import json

import pytest
from msgspec.structs import replace

from tests.support.api import call, thinking
from tests.support.story import SHOP, Story, skill, tool
from workbench.exporters import export
from workbench.session.edits import edit_result
from workbench.session.steps import Setup, Stop
from workbench.util.redaction import export_masker

DETAILS = {
    "e-mail": ["ada.l+shop@mail.example.co.uk", "josé@example.com"],
    "card": [
        "4111\xa01111\xa01111\xa01111",
        "4111.1111.1111.1111",
        "4111 1111 1111 1111",
        "5500-0000-0000-0004",
        "4111111111111111",
        "3782 822463 10005",
    ],
    "phone": [
        *["+1\xa0415\u202f555\xa00132", "415\u2011555\u20110132"],
        *["+1 415-555-0132", "+1 (415) 555-0132", "+821012345678", "+44 20 7946 0958", "(415) 555-0132"],
        *["555-123-4567", "415.555.0132", "1-800-555-0199", "010-1234-5678", "01012345678", "06 12 34 56 78"],
    ],
}


@pytest.mark.parametrize(("kind", "detail"), [(kind, each) for kind, details in DETAILS.items() for each in details])
def test_a_detail_is_masked_in_prose_and_in_json(kind, detail):
    masker, label = export_masker({}), f"[masked: {kind} 1]"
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
    assert export_masker({}).text(text) == text


def test_bare_digits_are_a_phone_number_where_they_are_called_one():
    masker = export_masker({})
    assert masker.text('{"phone": "4155550132"}') == '{"phone": "[masked: phone 1]"}'
    assert masker.value({"home_phone": 4155550133, "id": 4155550132, "card": 4111111111111111}) == {
        "home_phone": "[masked: phone 2]",
        "id": 4155550132,
        "card": "[masked: card 1]",
    }


@pytest.mark.parametrize(
    ("text", "detail", "kind"),
    [
        ("AWS_SECRET_ACCESS_KEY={}\nREGION=eu", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzzzzzzzKEY", "secret"),
        ("A=1\nDB_PASSWORD={}\nB=2", "Tr0ub4dor-horse", "secret"),
        ("export PGPASSWORD={} && psql", "p&ss;word", "secret"),
        ("password: {}\nuser: ada", "Tr0ub4dor&3xyz", "secret"),
        ("password={} ok", "p@ss(w0rd)123abc", "secret"),
        ("client_secret\t=\t{}", "a1b2c3d4e5f6g7", "secret"),
        ("DB_PASSWORD={}", "yourDog2019isCute", "secret"),
        ("SHOP_TOKEN={}", "plainlooking", "secret"),
        ("curl -H 'Authorization: Bearer {}' x", "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "secret"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz", "secret"),
        ("Send the token Bearer {}.", "9f8e7d6c5b4a39281706", "secret"),
        ("Cookie: {}\nHost: shop", "theme=dark; sid=81c2", "secret"),
        ('{{"api_key": "{}", "page": 2}}', "a1b2c3d4e5f6" * 30, "secret"),
        ('{{"name": "DB_PASSWORD", "value": "{}"}}', "swordfish", "secret"),
        ("{{'clientSecret': '{}'}}", "swordfish", "secret"),
        ('os.environ["API_KEY"] = "{}"', "swordfish", "secret"),
        ('passphrase: str = "{}"', "correct horse battery", "secret"),
        ("db:\n  password: {}\n  port: 1", "swordfish", "secret"),
        ("<password>{}</password>", "swordfish", "secret"),
        ("login --password {} --quiet", "hunter2", "secret"),
        ("My password is {}.", "hunter2!", "secret"),
        ("https://x.test/?key={}&page=2", "a1b2c3d4e5f60718", "secret"),
        ("https://x.test/?email={}&page=2", "jane.doe%2Bshop%40example.com", "e-mail"),
        ("To\n{} now", "김철수@example.com", "e-mail"),
        ("To\n{} now", "josée.k@example.com", "e-mail"),
        ("card#{}", "4111111111111111", "card"),
        ("Card-{}", "4111\xa01111\xa01111\xa01111", "card"),
        ("phone #{}", "4155550132", "phone"),
    ],
)
def test_a_value_is_masked_in_its_setting_and_inside_json(text, detail, kind):
    given, wanted = text.format(detail), text.format(f"[masked: {kind} 1]")
    assert export_masker({}).text(given) == wanted
    assert json.loads(export_masker({}).text(json.dumps(given))) == wanted


@pytest.mark.parametrize(
    "text",
    [
        *["token = get_token()", "max_tokens: 1024", '"key": "status"', "password: str", "password: string"],
        *["connect(password=db_password, api_key=settings.api_key_v2)", "secret = load_v2_secret(name)"],
        *["password: Optional[str]", "password: SecretStr", "if password == expected2:", "API_KEY=$SHOP_KEY"],
        *['API_KEY=os.environ["KEY"]', 'api_key="${SHOP_KEY}"', "API_KEY=your-key-here", '"api_key": "SHOP_API_KEY"'],
        *['"key": "reports/2027/q1.csv"', '"sort_key": "a1b2c3d4e5f6"', '"eos_token": "<|endoftext|>"'],
        *["The password is incorrect.", '"password": "Enter your password"', "Use Bearer authentication."],
        *["Authorization: Bearer <token>", "PWD=/home/ada/shop", "author: ada1815x", "1\xa0000\xa0000 km"],
    ],
)
def test_code_and_prose_about_secrets_stay(text):
    assert export_masker({}).text(text) == text


def test_a_labelled_secret_is_masked_wherever_it_is_repeated():
    story = Story("Log in with hunter2hunter2.")
    story.reply(call("login", password="hunter2hunter2", key="status", env=[{"name": "DB_PASS", "value": "swordfish"}]))
    report = export(story, "markdown", raw=False, variables=())
    assert ("hunter2" in report, "swordfish" in report, '"key": "status"' in report) == (False, False, True)
    assert "Log in with [masked: secret" in report


def test_each_of_many_secrets_is_masked_where_it_is_repeated():
    secrets = [f"hunter{number}zq" for number in range(300)]
    story = Story("Try these: " + ", ".join(secrets))
    story.reply(*(call("login", password=secret) for secret in secrets))
    report = export(story, "markdown", raw=False, variables=())
    assert "hunter" not in report and "Try these: [masked: secret" in report


def test_text_that_keeps_almost_matching_is_read_once():
    for piece in ("a", "a.", "1", "1 ", "a@", "\\n", "key=", "key", "A_KEY=${", "%40", "김@", "1\xa0", "\\u00e9"):
        text = "@" + piece * (30_000 // len(piece))
        assert export_masker({}).text(text) == text


@pytest.mark.parametrize("format", ["markdown", "html", "otlp"])
def test_no_place_in_a_report_holds_a_detail_unless_it_is_raw(format, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainlooking")
    details = ["ada@example.com", "415-555-0132", "4111111111111111", "sk-ant-api03-" + "x" * 30, "plainlooking"]
    words = " ".join(details)
    story = Story(words, replace(SHOP, prompt=words, tools=(tool("status", words),)))
    story.reply(thinking(words), words, call("status", note=words))
    story.result(words, output=words, traceback=words)
    edit_result(story, story.branch, story.history.invocations[0], f"{words} edited")
    story.add(Setup(spec=replace(SHOP, skills=(skill("refunds", words),))))
    story.add(Stop(reason="api_error", message=words, partial=words))
    raw, masked = export(story, format, raw=True), export(story, format, raw=False)
    assert [detail for detail in details if detail in raw] == details
    assert [detail for detail in details if detail in masked] == []


def test_branches_that_differ_only_in_an_address_still_differ():
    story = Story()
    story.invocation("status", "ada@example.com")
    edit_result(story, story.branch, story.history.invocations[0], "bob@example.com")
    assert "Differs from" in export(story, "html", raw=False)


def test_a_longer_number_is_not_taken_for_a_secret_inside_it():
    report = export(Story("password: 12345678, so 12345678 opens order 123456789"), "markdown", raw=False)
    assert "so [masked: secret 1] opens order 123456789" in report
