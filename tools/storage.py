"""Where the tools read their sample data and keep what they write. Put your own systems here."""

import json
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

AGENT_FOLDER = Path(__file__).parents[1]
DATA = Path(__file__).with_name("data")
RECORDS = AGENT_FOLDER / ".workbench"


def read_data(name: str) -> Any:
    """Read the sample data in data/NAME.json."""
    return json.loads((DATA / f"{name}.json").read_text(encoding="utf-8-sig"))


def read_records(name: str) -> list[dict[str, Any]]:
    """Read everything that `add_record` has written under this name."""
    path = RECORDS / f"{name}.jsonl"
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def add_record(name: str, **fields: object) -> str:
    """Append one line to a file that git ignores, and return that file's name."""
    RECORDS.mkdir(mode=0o700, exist_ok=True)
    ignore = RECORDS / ".gitignore"
    if not ignore.exists():
        ignore.write_text("*\n")
    path = RECORDS / f"{name}.jsonl"
    record = {"at": datetime.now(timezone.utc).isoformat(timespec="seconds")} | fields
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(record, ensure_ascii=False), file=file)
    return path.relative_to(AGENT_FOLDER).as_posix()
