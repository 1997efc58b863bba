"""How many lasting statements are noticed, and how often an ordinary prompt is disturbed."""

import json
from collections.abc import Iterator
from pathlib import Path

from fit_hints import statements
from targets import Row, percentage

from anymo.learning.extraction import rule_based
from anymo.learning.hints import may_be_lasting


def outcomes(prompts: list[str]) -> tuple[list[bool], list[bool]]:
    """Return for each prompt whether it makes a proposal, and whether the agent is asked."""
    values = [[value for _, value in rule_based(prompt)] for prompt in prompts]
    return list(map(bool, values)), list(map(may_be_lasting, prompts, values))


def measure(data: Path) -> Iterator[Row]:
    """Yield the rates for the part kept aside, and for the part tuned on."""
    projects = [json.loads(path.read_bytes()) for path in sorted(data.glob("rules/*.json"))]
    half = len(projects) // 2
    for part, some_projects in (("aside", projects[half:]), ("tuning", projects[:half])):
        proposed, asked = outcomes(statements(f"lasting-{part}"))
        noticed = [one or other for one, other in zip(proposed, asked, strict=True)]
        yield percentage(f"Lasting, proposed or asked ({part})", noticed, at_least=90)
        yield percentage(f"Lasting, proposed ({part})", proposed)
        ordinary = [prompt["text"] for each in some_projects for prompt in each["prompts"]]
        for name, prompts in (("Projects'", ordinary), ("Passing", statements(f"passing-{part}"))):
            proposed, asked = outcomes(prompts)
            yield percentage(f"{name} prompts, proposed ({part})", proposed, at_most=3)
            yield percentage(f"{name} prompts, asked ({part})", asked, at_most=25)
