"""A time is read if it has one meaning, and reported if not."""

import json

import pytest
from support import run, write
from transcript_support import events_of, imported

from anymo.integrations.coding_agents.transcripts.times import microseconds

MINUTE = 1_699_999_980  # 2023-11-14 22:13 UTC


def test_each_unambiguous_spelling_is_read():
    spellings = [
        *(MINUTE * 1000**n for n in range(4)),
        *(f" {MINUTE * 1000**n} " for n in range(4)),
        float(MINUTE),
        "1.69999998E+09",
        "2023-11-14T23:13:00+01:00",
        "2023-11-14t22:13:00z",
        "2023/11/14 22:13",
        "2023.11.14 22:13:00 UTC",
        "2023-11-14 17:13:00 -0500",
        "2023年11月14日 22:13",
        "20231114221300",
        202311142213,
        "11/14/2023 10:13 PM",
        "14.11.2023, 22:13",
        "14-Nov-2023 22:13",
        "Tue, 14 Nov 2023 22:13:00 GMT",
        "Tue Nov 14 22:13:00 UTC 2023",
        "Tue Nov 14 2023 23:13:00 GMT+0100 (Central European Standard Time)",
        "November 14th, 2023 at 10:13\u202fp.m.",
        "10:13 pm on 14 November, 2023",
    ]
    assert [each for each in spellings if microseconds(each) != MINUTE * 10**6] == []
    assert microseconds(MINUTE + 0.25) == microseconds("2023/11/14 22:13:00.25")
    assert microseconds("11/14/2023 12:00 AM") == microseconds("20231114")
    assert microseconds("2/2/2024") == microseconds("2024-02-02")


def test_nothing_is_guessed():
    spellings = [
        *("01/02/2024", "14/11/23", "2023-11-14 22:13 CST", "22:13", "yesterday", "2023-02-30"),
        *("Ju 4 2023", "2023/11/14 25:00", "2023/11/14 22:13 +99:00", "0001-01-01", "9" * 5000),
        *(0, 45244.9, -1, True, 10**400, float("nan"), float("inf"), [1], {"a": 1}),
    ]
    assert [n for n, each in enumerate(spellings) if microseconds(each) is not None] == []


def lines(*times):
    return [{"conversation": "c", "text": "hi", "timestamp": time} for time in times]


@pytest.mark.parametrize("missing", [None, ""])
def test_a_time_that_is_missing_or_unread_is_that_of_the_line_before(ws, missing):
    report = imported(ws, lines(MINUTE, missing, "01/02/2024", "soon"))
    assert {event.microseconds for event in events_of(ws, "c")} == {MINUTE * 10**6}
    assert (report.unread_times, report.undated) == (2, 0)
    assert report.first_unread_time == "line 3: 01/02/2024"


def test_the_command_says_when_it_used_the_time_of_the_import(root):
    write(root, {"t.jsonl": "\n".join(map(json.dumps, lines("01/02/2024", None, MINUTE)))})
    printed = run("import", "t.jsonl", cwd=root).stdout
    assert "Could not read the time of 1 line (line 1: 01/02/2024)" in printed
    assert "2 of the new had no time, and got that of the import." in printed
