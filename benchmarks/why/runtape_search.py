"""Runs on the peer's own Python: `runtape_search.py REQUEST.json`. Prints the texts that runtape blames, as JSON."""

import json
import sys
from pathlib import Path

import runtape  # type: ignore[import-not-found]
from runtape.why import why  # type: ignore[import-not-found]

request = json.loads(Path(sys.argv[1]).read_text())
tape = runtape.record("tape.jsonl")
asked = tape.log_llm_request(
    provider="anthropic", api="messages", **{name: request[name] for name in ("model", "system", "tools", "messages")}
)
call = {"id": "toolu_escalate", "name": "escalate", "arguments": {"case": "C-5521"}}
answered = tape.log_llm_response(asked, text=None, tool_calls=[call], stop_reason="tool_use", raw=None, latency_ms=1)
tape.close()

report = why("tape.jsonl", answered, cache_dir=None, workers=4)
causes = report.causes or ([report.joint] if report.joint else [])
print(json.dumps([[part.text.strip() for part in (each.refined or each.finest).removed] for each in causes]))
