"""Reloading an agent leaves nothing behind, and leaves the host program alone."""

import asyncio
import gc
import threading

import psutil

from tests.support.agents import write_files
from tests.support.rig import Rig, until
from workbench.agent.files import FolderScan
from workbench.util import collector

PROMPT = {"prompts/system.md": "Help."}


async def test_a_replaced_model_client_finishes_its_reply_and_then_closes(tmp_path, api):
    def connections():
        return [each for each in psutil.Process().net_connections() if each.raddr == api.server_address]

    arrived, release = threading.Event(), threading.Event()

    def slow_model(body):
        arrived.set()
        release.wait(20)
        return "Done."

    api.model = slow_model
    rig = Rig(tmp_path, PROMPT)
    async with rig.runtime:
        asking = asyncio.ensure_future(rig.ask())
        await until(arrived.is_set)
        await rig.save({".env": "N=0"})
        release.set()
        await asking
        assert (rig.session.path()[-1].content[0]["text"], len(api.requests)) == ("Done.", 1)
        for n in range(1, 4):
            await rig.ask()
            assert connections()
            await rig.save({".env": f"N={n}"})
        await until(lambda: not connections())
    rig.session.close()


async def test_asking_a_model_leaves_the_collector_alone(tmp_path, api, monkeypatch):
    monkeypatch.setattr(collector, "_tuning_allowed", False)  # another test may have run the program's entry point
    monkeypatch.setattr(collector, "_exempted_for", set())
    calls = []
    for name in ("disable", "enable", "freeze"):
        monkeypatch.setattr(gc, name, lambda name=name: calls.append(name))
    rig = Rig(tmp_path, PROMPT)
    async with rig.runtime:
        await rig.ask()
        assert (len(api.requests), calls) == (1, [])
        collector.allow_tuning()
        for n in range(2):
            await rig.save({".env": f"N={n}"})
            await rig.ask()
    rig.session.close()
    assert calls == ["disable", "freeze", "enable"] * 2  # once for the SDK, and once for the prices


def test_a_scan_made_again_equals_a_new_one_after_any_kind_of_save(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.agent.files._CLOCK_TICK_NS", -(10**9))  # or a folder this new is always listed
    write_files(tmp_path, PROMPT | {"skills/a/SKILL.md": "A."})
    scan = FolderScan(tmp_path)
    saves = [
        lambda: write_files(tmp_path, {"skills/a/SKILL.md": "Written in place."}),
        lambda: (tmp_path / "prompts/system.md").unlink(),
        lambda: write_files(tmp_path, {"tools/new.py": "", "skills/b/SKILL.md": "B."}),
    ]
    for save in saves:
        save()
        before, scan = scan, scan.again()
        assert scan.stamps == FolderScan(tmp_path).stamps != before.stamps
        assert scan.is_current() and not before.is_current()
    assert (scan.prompt, scan.tools, len(scan.skills)) == (None, ["tools/new.py"], 2)
