"""What the screen says while the API has asked for a wait."""

from tests.support.agents import write_files
from tests.support.api import error
from tests.tui.seat import seated


async def test_an_experiment_says_why_it_waits(tmp_path, api):
    api.say("Hello.", error(429, "rate_limit_error", "Slow down", retry_after=50))
    async with seated(write_files(tmp_path, {"prompts/system.md": "Be kind."})) as seat:
        await seat.send("Hi")
        await seat.rest("Hello.")
        await seat.press("escape", "s")
        await seat.fill("Estimated cost", "2", "enter")
        await seat.see("stop, and keep what has finished", "↻ The API")
        await seat.press("escape")
        await seat.see("esc close")
