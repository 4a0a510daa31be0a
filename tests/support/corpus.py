"""Real data that lies beside a checkout. Tests that need it skip where it is absent."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
CORPUS = SHARED / "corpus"
PLAIN_AGENT = SHARED / "examples" / "plain-agent"

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not beside this checkout")


def expected(section):
    """What each file of a section should give, by its path inside the corpus."""
    if not CORPUS.is_dir():
        return {}
    everything = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
    return {path: facts for path, facts in everything.items() if path.startswith(f"{section}/")}
