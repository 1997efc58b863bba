import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anymo.memory.rule_files.prose import imports_in, without_comments
from anymo.memory.rule_files.splitting import split

FENCE = "```sh\n# not a heading\n- not a rule\n```"
TABLE = "| a | b |\n|---|---|\n| 1 | 2 |"
CASES = {
    "bullets": ("## Git\n- Use main\n* Never force", ["Git: Use main", "Git: Never force"]),
    "headings nest": ("## A\n### B\nOne.\n## C\nTwo.", ["A > B: One.", "C: Two."]),
    "underlined heading": ("Git\n---\nUse main.", ["Git: Use main."]),
    "a heading is the rule": (
        "## Never use pip\n## Git\nUse main.",
        ["Never use pip", "Git: Use main."],
    ),
    "lead-in": (
        "We ship daily. Before a release:\n- Run the tests\n- Bump the version",
        ["We ship daily.", "Before a release: Run the tests", "Before a release: Bump the version"],
    ),
    "labels of groups": (
        "- **Don't**\n  - Use pip\n  - Edit the lock",
        ["**Don't**: Use pip", "**Don't**: Edit the lock"],
    ),
    "no colon": (
        "Never do the following.\n- Use pip\n```\npip\n```\n- Edit the lock",
        [
            "Never do the following. Use pip\n\n```\npip\n```",
            "Never do the following. Edit the lock",
        ],
    ),
    "a label alone": (
        "**Never**\n- Use pip\n- Use npm",
        ["**Never**: Use pip", "**Never**: Use npm"],
    ),
    "details stay": (
        "- Use uv for everything here.\n  - It is quick\n- Never force",
        ["Use uv for everything here.\n- It is quick", "Never force"],
    ),
    "code stays": (
        f"Test so:\n\n{FENCE}\n\nThis is slow.",
        [f"Test so:\n\n{FENCE}\n\nThis is slow."],
    ),
    "code in an item": ("- Run it:\n  ```\n  a\n    b\n  ```", ["Run it:\n```\na\n  b\n```"]),
    "table": (f"## Ports\n{TABLE}", [f"Ports:\n{TABLE}"]),
    "steps": ("To ship:\n1. Tag it\n2. Push it", ["To ship:\n\n1. Tag it\n2. Push it"]),
    "numbered rules": ("## Rules\n1. Use uv\n2. Use ruff", ["Rules: Use uv", "Rules: Use ruff"]),
    "names": ("## Stack\n- React\n- Postgres 16", ["Stack:\n- React\n- Postgres 16"]),
    "a rule a line": ("Use tabs.\nNever use var.", ["Use tabs.", "Never use var."]),
    "wrapped": ("Use tabs in all of the\nfiles here.", ["Use tabs in all of the\nfiles here."]),
    "typed bullets": ("Style:\n• use tabs\n• use uv", ["Style: use tabs", "Style: use uv"]),
    "tags": ("<testing>\nUse pytest.\n</testing>\nUse uv.", ["testing: Use pytest.", "Use uv."]),
    "Japanese": ("- タブを使う\n- テストを書く", ["タブを使う", "テストを書く"]),
    "an import alone": ("@AGENTS.md\n\n---\n", []),
}


@pytest.mark.parametrize("case", CASES)
def test_each_rule_stands_alone(case):
    text, rules = CASES[case]
    assert [rule.text for rule in split(text).rules] == rules


PIECES = (
    "# |## |- |  - |1. |> |```|**|:|.|\n|\n|\n\n|    |Never |This |<a>\n|\n</a>\n|| x |\n".split(
        "|"
    )
)


@given(st.lists(st.sampled_from([*PIECES, None, None, None, None, None]), max_size=60))
def test_no_word_is_lost(pieces):
    text = "".join(piece if piece is not None else f"W{n}w " for n, piece in enumerate(pieces))
    document = split(f"{text}\n\nEnd.")
    kept = " ".join([document.title, *(rule.text for rule in document.rules)])
    assert set(re.findall(r"W\d+w", text)) <= set(re.findall(r"W\d+w", kept))


def test_comments_and_imports_count_only_outside_code():
    text = "a <!-- b\n@c.md --> `<!-- @d.md -->` (@e.md), me@f.md\n```\n<!-- g --> @h.md\n```"
    assert without_comments(text) == text.replace("<!-- b\n@c.md -->", "\n")
    assert imports_in(without_comments(text)) == ["e.md"]


@pytest.mark.parametrize(
    "piece",
    ["<!--", "`", "``a", "> ", "- ", "[", "@", "a:\n", "This.\n", "```\n", "<a>\n", " ", "*"],
)
def test_odd_text_takes_no_long_time(piece):
    text = piece * (20_000 // len(piece)) + "\n</a>"
    started = time.process_time()
    imports_in(without_comments(text))
    split(text, without_index_lines=True)
    assert time.process_time() - started < 3
