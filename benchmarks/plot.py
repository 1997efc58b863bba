"""Usage: plot.py. Draws docs/peers.svg from the peers' table in docs/benchmarks.md."""

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PLOTTED = ("Cold index", "A query", "Ingest", "nDCG@10, source", "LoCoMo", "Durable")
WIDTH, HEIGHT, LABELS, BARS = 400, 125, 130, 200


def panels() -> Iterator[tuple[str, list[tuple[str, str]]]]:
    section = (DOCS / "benchmarks.md").read_text("utf-8").partition("\n### Peers\n")[2]
    for row in re.findall(r"(?m)^\| (.*) \|$", section.partition("\n#")[0]):
        work, ours, theirs, *_ = row.split(" | ")
        if work.startswith(PLOTTED):
            named = [f"Anymo {ours}", *theirs.split("; ")]
            yield work, [re.findall(r"^(.*?) ([\d.,]*\d)(?: |$)", each)[0] for each in named]


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words)}</text>'


def drawn() -> Iterator[str]:
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {2 * WIDTH} {3 * HEIGHT}"'
    yield 'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>'
    for n, (title, figures) in enumerate(panels()):
        x, y = n // 3 * WIDTH + 10, n % 3 * HEIGHT + 22
        values = [float(figure.replace(",", "")) for _, figure in figures]
        yield text(x, y, title, 'font-weight="bold"')
        for row, ((name, figure), value) in enumerate(zip(figures, values, strict=True), 1):
            length, colour = BARS * value / max(values), "#1f6feb" if row == 1 else "#afb8c1"
            box = f'x="{x + LABELS}" y="{y + 21 * row - 12}" width="{length:.0f}" height="15"'
            yield text(x, y + 21 * row, name) + f'<rect {box} fill="{colour}"/>'
            yield text(x + LABELS + length + 6, y + 21 * row, figure)
    yield "</svg>"


if __name__ == "__main__":
    (DOCS / "peers.svg").write_text("\n".join(drawn()) + "\n", "utf-8")
