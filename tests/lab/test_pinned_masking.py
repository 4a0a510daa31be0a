import json
import re

import pytest

from tests.support.api import call, results_in
from tests.support.story import Story
from workbench.agent.folder import load_agent
from workbench.lab.evals.pinning import case_of, pin
from workbench.lab.evals.suite import run_tests

CUSTOMER = {
    "email": "josée.k@shop.io",
    "phone": "4158675309",
    "card": "4111 1111 1111 1111",
    "api_key": "a1b2c3d4e5f6a1b2",
    "password": 'sword"fish',
    "database": "postgres://shop:s3cret-pw@db",
    "tier": "gold",
}
PRIVATE = ["jos", "shop.io", "867", "5309", "1111 1111", "11111111", "a1b2c3", "fish", "s3cret", "ada.l", "hunter22"]
TOOLS = f"""
import json
from typing import Annotated
from pydantic import Field
from workbench import tool

@tool(read_only=True)
def look_up(email: Annotated[str, Field(json_schema_extra={{"format": "email"}})]):
    return json.dumps({CUSTOMER!r})

@tool
def charge(
    to: Annotated[str, Field(pattern="^[^@]+@[^@]+$")],
    sms: Annotated[str, Field(pattern="^[+]1[0-9]{{10}}$")],
    number: int,
    login: str,
):
    return f"Charged the card ending in {{str(number)[-4:]}}, and told {{to}}."

@tool
def rotate(old: Annotated[str, Field(pattern="^[0-9a-f]{{16}}$")]):
    return "Rotated."

@tool
def invite(to: str, role: str):
    return f"Invited {{to}} as {{role}}."
"""


def echo(body):
    """Passes on what it is given, and spells some of it in its own way."""
    results = [block["content"] for block in results_in(body)]
    if not results:
        return call("look_up", email=re.search(r"\S+@\S+", body["messages"][0]["content"][0]["text"])[0].lower())
    customer = json.loads(results[0])
    if len(results) == 1:
        number = int(customer["card"].replace(" ", ""))
        return call(
            "charge", to=customer["email"], sms=f"+1{customer['phone']}", number=number, login=customer["password"]
        )
    if len(results) == 2:
        return call("rotate", old=customer["api_key"])
    return " ".join([*results[1:], *customer.values()])


async def outcomes(rig):
    return [(verdict.status, verdict.reasons + verdict.warnings) for verdict in await run_tests(rig.runtime)]


@pytest.mark.parametrize("settings", ["", "mask_secrets = false"])
async def test_a_pinned_run_holds_nothing_private_and_still_passes(settings, api, shop):
    api.model = echo
    rig = await shop({"tools/crm.py": TOOLS, "workbench.toml": settings}, ["all"])
    await rig.ask("Charge Ada.L@shop.io now. My password is hunter22")
    assert [result.is_error for result in rig.results] == [False] * 3
    text = pin(rig.session.branch, rig.folder, "charge").read_text()
    assert [private for private in PRIVATE if private in text.lower()] == []
    assert (text.count("check_input"), text.count("ignore")) == (1, 0)

    api.requests.clear()
    assert await outcomes(rig) == [("passed", [])]
    assert [private for private in PRIVATE if private in json.dumps(api.requests[-1]["messages"]).lower()] == []

    def wrong_person(body):
        reply = echo(body)
        if len(results_in(body)) == 1:
            reply["input"]["to"] = "person1@example.com"  # the one in the message
        return reply

    api.model = wrong_person
    assert (await outcomes(rig))[0][0] == "failed"


async def test_a_value_that_the_model_comes_up_with_is_masked_and_may_be_anything(api, shop):
    def inviting(role, times):
        return lambda body: (
            call("invite", to="ada.l@shop.io", role=role) if len(results_in(body)) < times else "Invited."
        )

    rig = await shop({"tools/crm.py": TOOLS}, ["all"])
    api.model = inviting("guest", times=1)
    await rig.ask("Invite Ada L.")
    assert "ada.l" not in pin(rig.session.branch, rig.folder, "invite").read_text()
    assert await outcomes(rig) == [("passed", [])]
    for api.model in (inviting("admin", times=1), inviting("guest", times=2)):
        ((status, reasons),) = await outcomes(rig)
        assert status == "failed" and any("no recorded answer" in reason for reason in reasons)


async def test_a_denied_write_of_a_pinned_secret_still_ends_the_run(api, shop):
    api.model = echo
    rig = await shop({"tools/crm.py": TOOLS})
    await rig.ask("Charge ada.l@shop.io")
    pin(rig.session.branch, rig.folder, "waiting")
    assert "one_decision = true" in (rig.folder / "evals/waiting.toml").read_text()
    assert await outcomes(rig) == [("passed", [])]


@pytest.mark.parametrize(
    ("message", "pinned"),
    [
        (
            "ada@shop.io, ADA@shop.io, ?to=ada%40shop.io",
            "person1@example.com, person1@example.com, ?to=person1%40example.com",
        ),
        ("ada@shop.io, person1@example.com", "person2@example.com, person3@example.com"),
        ("+1 (415) 867-5309 or 4158675309", "+1 (415) 555-0100 or 4155550100"),
        ("010-1234-5678 010-1234-5679", "010-1555-0100 010-1555-0101"),
        ("4111 1111 1111 1111 or 4111111111111111", "4100 0000 0013 1111 or 4100000000131111"),
        ("swordfish, as in DB_PASSWORD=swordfish", "[masked: secret 1], as in DB_PASSWORD=[masked: secret 1]"),
        ("Write to help@shop.io with hunter22", "Write to help@shop.io with [masked: secret 1]"),
        ('{"password": 86421357}', '{"password": 10000001}'),
        ("ORD-1042 on 2027-01-05 for 1234567 won", "ORD-1042 on 2027-01-05 for 1234567 won"),
    ],
)
def test_a_value_has_one_stand_in_however_it_is_spelled(message, pinned, tmp_path):
    (tmp_path / "prompts").mkdir()
    secret = " Log in with DB_PASSWORD=hunter22" if "hunter22" in message else ""
    (tmp_path / "prompts/system.md").write_text(f"Our address is help@shop.io.{secret}")
    story = Story(message)
    story.reply("Noted.")
    assert case_of(story.history, load_agent(tmp_path)).messages == (pinned,)


def test_a_result_that_is_nested_too_deep_to_walk_is_masked_as_text(tmp_path):
    story = Story()
    story.invocation("status", "[" * 600 + '"ada@shop.io"' + "]" * 600)
    assert case_of(story.history, load_agent(tmp_path)).recorded[0].result.strip("[]") == '"person1@example.com"'
