"""Reasons to look closely at a text. Each has honest uses too, so a person decides."""


def find_risks(text: str) -> list[str]:
    """Return short reasons why the text needs a person's review. A threat always has one."""
    from anymo.safety.risk_rules import matching  # Most hooks never need the rules.

    return matching.reasons_for(text)


def risks_in_words(risks: list[str]) -> str:
    """Join reasons into a clause, such as "it runs downloaded code; it hides text"."""
    return "; ".join(f"it {risk}" for risk in risks)
