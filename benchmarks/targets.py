"""A measured figure beside its target."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Row:
    what: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""


def percentage(what: str, found: list[bool], **target: float) -> Row:
    detail = f"{sum(found)} of {len(found)}"
    return Row(f"{what}, %", 100 * sum(found) / len(found), detail=detail, **target)


def show(rows: Iterable[Row]) -> None:
    for row in rows:
        if row.at_least is not None:
            target, met = f">= {row.at_least:g}", row.value >= row.at_least
        elif row.at_most is not None:
            target, met = f"<= {row.at_most:g}", row.value <= row.at_most
        else:
            target, met = "", True
        verdict = "" if met else "MISSED"
        value = f"{row.value:.0f}" if row.value >= 1000 else f"{row.value:.4g}"
        print(f"{row.what:<52} {value:>8} {target:<8} {verdict:<6} {row.detail}", flush=True)
