from anymo.log.events import Event
from anymo.log.runs.tool_calls import tool_calls


def events(*rows):
    return [
        Event(stream=run, seq=n, type=type, payload=payload, position=n, microseconds=n)
        for n, (run, type, payload) in enumerate(rows)
    ]


def test_a_result_goes_to_the_latest_call_with_its_id_in_its_run():
    calls = tool_calls(
        events(
            ("a", "tool.called", {"call_id": "1", "tool": "abandoned"}),
            ("a", "tool.called", {"call_id": "1", "tool": "read"}),
            ("b", "tool.called", {"call_id": "1", "tool": "shell"}),
            ("a", "tool.returned", {"call_id": "1", "output": "text"}),
            ("a", "tool.returned", {"call_id": "1", "output": "a second result"}),
            ("b", "tool.returned", {"call_id": "2", "output": "nobody asked"}),
            ("b", "tool.returned", {"call_id": "1", "error": "failed"}),
            ("b", "tool.called", None),
        )
    )
    assert [(call.tool, call.has_returned, call.output, call.error) for call in calls] == [
        ("abandoned", False, None, None),
        ("read", True, "text", None),
        ("shell", True, None, "failed"),
        (None, False, None, None),
    ]
