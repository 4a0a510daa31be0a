"""Refusals in the words that people have reported from real servers."""

import pytest

from workbench.providers.openai.quirks import quirk_shown_by

BODY = {"stream_options": {}, "messages": [{"role": "assistant", "content": "", "reasoning_content": "Hm."}]}
PASS_BACK = "The `reasoning_content` in the thinking mode must be passed back to the API."


@pytest.mark.parametrize(
    ("refusal", "quirk"),
    [
        ("stream_options: Extra inputs are not permitted", "without stream_options"),
        ("Validation error at #/stream_options: Extra inputs are not permitted", "without stream_options"),
        ('Invalid JSON payload received. Unknown name "stream_options": Cannot find field.', "without stream_options"),
        ("[('messages.1' : property 'reasoning_content' is unsupported)]", "without reasoning_content"),
        (PASS_BACK, "reasoning_content"),
        ("Function call is missing a thought_signature in functionCall parts.", "thought_signature"),
    ],
)
def test_a_refusal_shows_its_quirk(refusal, quirk):
    assert quirk_shown_by(f"The API answered 400: {refusal}", BODY) == quirk


def test_a_gateways_own_name_for_the_error_does_not_turn_a_missing_field_into_a_refused_one():
    assert quirk_shown_by(f"The API answered 400 unknown_error: {PASS_BACK}", BODY) == "reasoning_content"
