import json
import subprocess
import sys

import pytest

from workbench.agent.folder import load_agent
from workbench.util.redaction import Masker, mask_api_keys

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ3kL5nP7rS9uV"
PEM = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", RANDOM, RANDOM, "aB3=", "-----END RSA PRIVATE KEY-----"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHOP_API_KEY", "shop-1234-abcd"),
        ("PGPASSWORD", "hunter2"),
        ("db_pass", "12345678"),
        ("SECRET_KEY_BASE", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", "/" + RANDOM[:39]),
        ("TEAM_WEBHOOK_URL", "https://chat.example/hook/77"),
    ],
)
def test_the_value_of_a_secret_variable_is_masked_by_name(name, value):
    assert Masker({name: value}).text(f"got {value}.") == f"got [masked: {name}]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKENS", "4096"),
        ("TOKEN_LIMIT", "100000000"),
        ("API_KEY", "x"),
        ("API_KEY", ""),
        ("TOKENIZERS_PARALLELISM", "sometimes"),
        ("KEYBOARD", "us-international"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("PWD", "/home/ada/shop"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/account.json"),
        ("OAUTH_TOKEN_URL", "https://login.example/token"),
        ("SORT_KEY", "created_at"),
        ("POSTGRES_PASSWORD", "postgres"),
    ],
)
def test_other_variables_are_left_alone(name, value):
    assert Masker({name: value}).text(f"x {value} y") == f"x {value} y"


def test_a_secret_is_found_however_it_was_escaped():
    secret = 'pä"ss\\wo/rd 1'
    masker = Masker({"PASSWORD": secret})
    for ascii_only in (False, True):
        text = json.dumps({"p": secret}, ensure_ascii=ascii_only)
        assert json.loads(masker.text(text)) == {"p": "[masked: PASSWORD]"}
        assert json.loads(json.loads(masker.text(json.dumps(text)))) == {"p": "[masked: PASSWORD]"}
    assert masker.text("?p=p%C3%A4%22ss%5Cwo%2Frd%201") == "?p=[masked: PASSWORD]"


def test_credentials_inside_a_url_are_masked_and_the_rest_stays():
    masker = Masker(
        {"DB": "postgres://shop:s3cr%40t-pw@db/shop", "FEED": "https://f.example/?page=2&api_key=k-12345678"}
    )
    assert masker.text("postgres://shop:s3cr%40t-pw@db/shop") == "postgres://shop:[masked: DB]@db/shop"
    assert masker.text("wrong password s3cr@t-pw, key k-12345678") == "wrong password [masked: DB], key [masked: FEED]"
    assert masker.text("redis://:unknown1@cache:6379") == "redis://:[masked: password]@cache:6379"


def test_a_secret_that_holds_another_is_masked_whole():
    assert Masker({"A_KEY": RANDOM[:10], "B_KEY": RANDOM}).text(RANDOM) == "[masked: B_KEY]"


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("sk-ant-api03-" + RANDOM, "Anthropic key"),
        ("sk-proj-" + RANDOM, "OpenAI key"),
        ("sk-" + RANDOM, "OpenAI key"),
        ("rk_live_" + RANDOM, "Stripe restricted key"),
        ("whsec_" + RANDOM, "webhook secret"),
        ("xai-" + RANDOM, "xAI key"),
        (f"lsv2_pt_{RANDOM}_0123456789", "LangSmith key"),
        ("AKIA" + RANDOM[:16].upper(), "AWS key"),
        ("ghp_" + RANDOM[:36], "GitHub token"),
        ("xoxb-" + "1234567890-" + RANDOM, "Slack token"),
        ("AIza" + RANDOM[:35], "Google key"),
        (f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", "JWT"),
        (PEM, "private key"),
    ],
)
def test_a_key_is_known_by_its_shape(key, name):
    masker = Masker({})
    assert masker.text(f"키{key}, then") == f"키[masked: {name}], then"
    assert masker.text(f"\x1b[32m{key}\x1b[0m") == f"\x1b[32m[masked: {name}]\x1b[0m"
    assert json.loads(masker.text(json.dumps(f"first\n{key}\nlast"))) == f"first\n[masked: {name}]\nlast"


def test_a_private_key_that_was_cut_off_is_masked_as_far_as_it_goes():
    assert Masker({}).text(PEM[:100] + " (cut) and more") == "[masked: private key] (cut) and more"


@pytest.mark.parametrize(
    "text",
    [
        "Order ORD-1042 ships on 2027-01-05 to ada@example.com.",
        f"task-{RANDOM} disk-ant-colony-simulation-results sk-learn-is-a-library-for-machine-learning",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        'if line == "-----BEGIN PRIVATE KEY-----": read_until(lines, the_end_marker, "-----END PRIVATE KEY-----")',
        "postgres://user:password@host and https://${USER}:${TOKEN}@host and http://localhost:8080/@ada",
        '{"url":"http://localhost:8080","owner":"ada@example.com"}',
    ],
)
def test_ordinary_text_is_untouched(text):
    assert Masker({"API_KEY": "shop-1234-abcd"}).text(text) == text


def test_a_label_alone_masks_nothing_that_a_model_is_to_read():
    assert Masker({}).text("DB_PASSWORD=Tr0ub4dor-horse") == "DB_PASSWORD=Tr0ub4dor-horse"


def test_text_that_keeps_almost_matching_is_read_once():
    for piece in ("-eyJ", "eyJ", "://a:", "-----BEGIN PRIVATE KEY-----", "sk-", "AIza"):
        text = piece * (300_000 // len(piece))
        assert Masker({}).text(text) == text


def test_values_are_masked_throughout_but_not_image_data():
    image = {"type": "base64", "media_type": "image/png", "data": f"+{RANDOM}+"}
    value = {"rows": [{RANDOM: [RANDOM, 1, None]}], "source": image}
    masked = Masker({"KEY": RANDOM}).value(value)
    assert masked == {"rows": [{"[masked: KEY]": ["[masked: KEY]", 1, None]}], "source": image}
    assert RANDOM in value["rows"][0]


def test_a_typed_model_key_is_masked_in_every_spelling_and_other_secrets_stay(tmp_path, monkeypatch):
    key = "gateway/key+é-0123"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    (tmp_path / ".env").write_text(
        "ANTHROPIC_API_KEY=overridden-0123\nOPENAI_API_KEY=dummy\nDB_PASSWORD=hunter2hunter2"
    )
    typed, label = load_agent(tmp_path).without_credentials, "[masked: ANTHROPIC_API_KEY]"
    for spelling in (key, r"gateway\/key+\u00e9-0123", "gateway%2Fkey%2B%C3%A9-0123", "overridden-0123"):
        assert typed({"args": [f"use {spelling}.", 1]}) == {"args": [f"use {label}.", 1]}
    assert typed(f"sk-ant-api03-{RANDOM} sk-proj-{RANDOM}") == "[masked: Anthropic key] [masked: OpenAI key]"
    for_the_agent = f"dummy hunter2hunter2 ghp_{RANDOM} postgres://shop:s3cret-pw@db"
    assert typed(for_the_agent) == for_the_agent


def test_a_programs_key_is_masked_in_its_bytes_however_json_spells_it():
    data = b'{"a": "key/0123456789", "b": "key\\/0123456789", "c": "dummy \xff"}'
    masked = mask_api_keys(data, [b"key/0123456789", b"dummy", b"", b"not utf-8 \xff\xff\xff"])
    assert masked == b'{"a": "[masked: API key]", "b": "[masked: API key]", "c": "dummy \xff"}'


def test_the_slow_patterns_are_not_compiled_on_import():
    code = "import sys, workbench.util.redaction; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "redaction.maskers" in modules
    assert "redaction.named" not in modules and "redaction.personal" not in modules
