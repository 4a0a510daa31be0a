"""Agent folders to test with, and the installed command."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

COMMAND = str(Path(sys.executable).with_name("workbench"))

REFUND_SKILL = "---\nname: refunds\ndescription: How to refund an order.\n---\nOn an error, try the same call again.\n"

# Every call leaves a line in a file, so that a test can count what really ran.
SHOP_TOOLS = '''
from workbench import ToolError, tool

@tool(read_only=True)
def get_order_status(order_id: str):
    """Look up where an order is."""
    with open("lookups.txt", "a") as lookups:
        print(order_id, file=lookups)
    if order_id == "ORD-0":
        raise ToolError("No such order.", code="not_found")
    return {"order_id": order_id, "status": "lost"}

@tool
def issue_refund(order_id: str):
    """Pay an order's price back."""
    with open("ledger.txt", "a") as ledger:
        print(order_id, file=ledger)
    return f"Refunded {order_id}."
'''

SHOP = {
    "prompts/system.md": "You help customers.",
    "skills/refunds/SKILL.md": REFUND_SKILL,
    "tools/shop.py": SHOP_TOOLS,
}


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
    return folder


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def workbench(folder, *arguments, stdin="", status=0):
    """Run the installed command in `folder`, and check its exit status."""
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def workbench_json(folder, *arguments, **options):
    return json.loads(workbench(folder, *arguments, "--json", **options).stdout)
