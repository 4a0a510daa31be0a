import json

import pytest
from click.testing import CliRunner

from workbench.cli import main


@pytest.mark.parametrize("words", ["run --bogus --json", "run --json --model", "bogus --json"])
def test_arguments_that_cannot_be_parsed_still_give_one_json_document(words):
    ended = CliRunner().invoke(main, words.split())
    assert (ended.exit_code, json.loads(ended.stdout)["status"]) == (2, "failed")
