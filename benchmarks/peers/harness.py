"""Running a tool apart from the user's settings, checking its answer, and comparing times."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from targets import Row

DRIVERS = Path(__file__).with_name("drivers")
Timing = tuple[float, float]  # Seconds and peak MB, as speed.run gives them.


def isolated(home: Path, *settings: str) -> list[str]:
    """A command's prefix. The environment starts empty, so XDG's folders follow HOME."""
    quiet = ["DO_NOT_TRACK=1", "HF_HUB_DISABLE_TELEMETRY=1", "ORT_DISABLE_TELEMETRY=1"]
    return ["env", "-i", f"HOME={home}", f"PATH={os.defpath}", "LANG=C.UTF-8", *quiet, *settings]


def output(*command: object, given: str = "", seconds: int = 900) -> str:
    words = [*map(str, command)]
    done = subprocess.run(
        words, input=given, capture_output=True, encoding="utf-8", timeout=seconds
    )
    # Only the end of the command: the start may hold a proxy's password.
    expect(
        done.returncode == 0, f"{words[-3:]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    )
    return done.stdout


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(otherwise)


def spread(values: Sequence[float], form: str = ".2f") -> str:
    return f"{min(values):{form}}-{max(values):{form}} over {len(values)}"


def times(what: str, timings: dict[str, list[Timing]]) -> Iterator[Row]:
    for name, runs in timings.items():
        walls, peaks = zip(*runs, strict=True)
        detail = f"{spread(walls)}; {median(peaks):.0f} MB in the largest process"
        yield Row(f"{what}, s: {name}", median(walls), detail=detail)


def ratio(these: list[Timing], those: list[Timing]) -> float:
    return median(wall for wall, _ in these) / median(wall for wall, _ in those)
