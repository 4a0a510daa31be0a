import json

import pytest

from tests.support.api import call, results_in
from workbench.lab.evals.pinning import pin
from workbench.lab.evals.suite import run_tests
from workbench.lab.rerun import fork_to_rerun
from workbench.session import edits

CONFIG = "url = postgres://shop:s3cret-pw@db/shop\nport = 1\n"
MASKED = CONFIG.replace("s3cret-pw", "[masked: password]")
ABOUT_MASKING = "A password is shown as [masked: password].\nport = 1\n"
FILES = {
    "config.txt": CONFIG,
    "tools/files.py": """
        from pathlib import Path
        from workbench import tool

        @tool(read_only=True)
        def read():
            return Path("config.txt").read_text()

        @tool
        def write(lines: list[str]):
            Path("config.txt").write_text("".join(lines))
            return "Saved."
    """,
}


def change_the_port(body):
    """Reads the file, writes it back with one line changed, and reports."""
    if not (results := results_in({"messages": body["messages"][-1:]})):
        return call("read")
    if "port = 1" in results[-1]["content"]:
        return call("write", lines=results[-1]["content"].replace("port = 1", "port = 2").splitlines(keepends=True))
    return "That is all."


def config(rig):
    return (rig.folder / "config.txt").read_text()


@pytest.mark.parametrize("approve", [[], ["all"]])
async def test_a_write_of_a_label_is_refused_without_a_question_and_the_way_out_works(approve, api, shop):
    api.model = change_the_port
    rig = await shop(FILES, approve)
    assert await rig.ask() is None
    refusal = json.loads(rig.results[1].text)
    assert (config(rig), rig.results[1].outcome, refusal["error"]) == (CONFIG, "rejected", "masked_secret")
    assert "[masked: password]" in refusal["message"] and "mask_secrets = false" in refusal["suggestion"]

    rig.runtime.consent.approved = {"all"}
    await rig.save({"workbench.toml": "mask_secrets = false"})
    api.say(call("write", lines=[MASKED]), "No luck.")  # from the old read
    await rig.ask()
    assert config(rig) == CONFIG
    await rig.ask()
    assert config(rig) == CONFIG.replace("port = 1", "port = 2")


@pytest.mark.parametrize(("text", "is_written"), [(ABOUT_MASKING, True), (ABOUT_MASKING + CONFIG, False)])
async def test_a_file_that_really_holds_a_label_is_written_unless_it_holds_a_secret_too(text, is_written, api, shop):
    api.model = change_the_port
    rig = await shop(FILES | {"config.txt": text}, ["all"])
    await rig.ask(mode="turn")
    rig.reopen()
    await rig.run()
    assert config(rig) == (text.replace("port = 1", "port = 2") if is_written else text)


async def test_a_typed_label_is_written_but_not_the_label_of_a_typed_key(api, shop):
    rig = await shop(FILES, ["all"])
    api.model = lambda body: (
        "Done." if len(api.requests) % 2 == 0 else call("write", lines=[rig.history.messages[-1].text])
    )
    await rig.ask("Say [masked: password]")
    await rig.ask("KEY=dummy-key-for-tests")
    assert [result.outcome for result in rig.results] == ["answered", "rejected"]
    assert config(rig) == "Say [masked: password]"


async def test_a_recorded_answer_to_such_a_write_is_reused_in_reruns_and_tests(api, shop):
    api.model = change_the_port
    rig = await shop(FILES, ["all"])
    await rig.ask()
    pin(rig.session.branch, rig.folder, "refused")
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[1], "Saved.")
    await rig.run()
    pin(rig.session.branch, rig.folder, "recorded")
    fork_to_rerun(rig.session, rig.session.branch, rig.history.replies[1, ""][0])
    await rig.run()
    assert (rig.results[1].text, config(rig)) == ("Saved.", CONFIG)
    assert [(verdict.status, verdict.warnings) for verdict in await run_tests(rig.runtime)] == [("passed", [])] * 2
