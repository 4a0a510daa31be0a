import pytest

from workbench.errors import WorkbenchError
from workbench.providers.openai.chat import from_chat_completion, to_chat_request

CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": '{"city": "서울"}'}}
TOOL_USE = {"type": "tool_use", "id": "a", "name": "look", "input": {"city": "서울"}}


def test_a_request_becomes_chat_arguments():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "A map:"}, image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "Too late.", "is_error": True},
        {"type": "tool_result", "tool_use_id": "c"},
    ]
    body = {
        "model": "m",
        "max_tokens": 9,
        "stream": True,
        "thinking": {"type": "adaptive"},
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "look", "input_schema": {"type": "object"}}, {"name": "s", "type": "web_search_20250305"}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, TOOL_USE]},
            {"role": "user", "content": results},
        ],
    }
    shown = [
        {"type": "text", "text": "From the result of a:"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    assert to_chat_request(body) == {
        "model": "m",
        "max_tokens": 9,
        "tools": [
            {"type": "function", "function": {"name": "look", "description": "", "parameters": {"type": "object"}}}
        ],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "a", "content": "A map:\n[image_url]"},
            {"role": "tool", "tool_call_id": "b", "content": "Error: Too late."},
            {"role": "tool", "tool_call_id": "c", "content": ""},
            {"role": "user", "content": shown},
        ],
    }


def test_a_completion_becomes_a_response():
    said = {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [CALL]}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 6}}
    message = from_chat_completion({"model": "m", "choices": [{"message": said}], "usage": usage})
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    assert message["content"] == [thinking, {"type": "text", "text": "Looking."}, TOOL_USE]
    assert message["usage"] == {"input_tokens": 4, "output_tokens": 2, "cache_read_input_tokens": 6}
    assert message["model"] == "m"


@pytest.mark.parametrize(
    ("said", "finish_reason", "stop_reason"),
    [
        ({"content": "Hi"}, "stop", "end_turn"),
        ({"tool_calls": [CALL]}, "tool_calls", "tool_use"),
        ({"tool_calls": [CALL]}, "stop", "tool_use"),
        ({"tool_calls": [CALL]}, "length", "max_tokens"),
        ({"refusal": "No."}, "stop", "refusal"),
        ({"content": "Hi"}, "overheated", "overheated"),
    ],
)
def test_stop_reasons(said, finish_reason, stop_reason):
    completion = {"choices": [{"message": said, "finish_reason": finish_reason}]}
    assert from_chat_completion(completion)["stop_reason"] == stop_reason


def test_a_completion_without_a_choice_is_an_error():
    with pytest.raises(WorkbenchError, match="no reply"):
        from_chat_completion({"choices": []})
