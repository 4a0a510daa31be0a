import pytest

from tests.support.agents import SHOP, write_files
from tests.support.fixing import BAD, GOOD, MESSAGE, PROMPT, RULES, Models, edit
from tests.tui.seat import known, seated


def rude(body):
    return "Go away, issue_refund yourself." if BAD in str(body) else "Let me look [/b] first."


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_from_a_bad_reply_to_an_applied_fix_in_five_keys_and_a_sentence(api, tmp_path, size):
    api.model = Models(edit("Be brief.", "Be [red]short."), edit(), agent=rude)
    folder = known(write_files(tmp_path, SHOP | {PROMPT: RULES}))
    async with seated(folder, size=size) as seat:
        await seat.send(MESSAGE)
        await seat.rest("Go away")
        seat.pressed.clear()

        await seat.press("escape", "X")
        await seat.answer("what should it have done?")
        await seat.type("offer to look")
        await seat.see("Estimated cost: $")
        await seat.press("enter")
        await seat.see("Fixed.", f"-{BAD}", f"+{GOOD}", "Let me look [/b] first.", "apply the edit")
        assert (folder / PROMPT).read_text() == RULES and not (folder / "evals").exists()
        await seat.press("a")
        await seat.rest("Wrote prompts/system.md")

        assert len(seat.pressed) <= 5
        assert (folder / PROMPT).read_text() == RULES.replace(BAD, GOOD)
        assert [(each.name, each.status) for each in seat.debugger.test_offline()] == [
            ("should-offer-to-look", "passed")
        ]
