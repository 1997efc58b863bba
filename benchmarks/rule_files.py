"""How much of real projects' rule files an import keeps, and how well it parts their rules."""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from targets import Row

from anymo import Item, Workspace

CODE = r"(?ms)^\s*(```|~~~).*?^\s*\1|`[^`\n]*`"
NAMED_FOR_RULES = r"(CLAUDE|AGENTS|GEMINI)\.md|copilot-instructions\.md|.*\.(mdc|instructions\.md)"
# A list of its own, so that the measure does not share the blind spots of what it measures.
ORDER = (
    r"(?i)\b(never|always|must|should|do not|don't|avoid|prefer)\b"
    r"|^\W*(use|run|keep|add|write|follow|ensure|make|update|check|include|put|call|create)\b"
)


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", text.casefold()))


def text_of(item: Item) -> str:
    return " ".join([item.value or "", item.title, *item.paths, *item.when])


def files_in(project: Path, read: list[str]) -> set[Path]:
    """Those that were read, and any that was missed although its name is a rule file's."""
    named = (path for path in project.rglob("*") if re.fullmatch(NAMED_FOR_RULES, path.name))
    return {path.resolve() for path in (*named, *(project / name for name in read))}


def words_kept(project: Path, read: list[str], items: list[Item]) -> tuple[int, int]:
    """A word is kept as often as the items from its file have it. A copied line counts once."""
    everything = " ".join(" ".join(map(text_of, items)).split())
    kept = total = 0
    for file in files_in(project, read):
        own = [item for item in items if (project / str(item.source)).resolve() == file]
        text = file.read_text("utf-8")
        lost = words(text) - words(" ".join(map(text_of, own)))
        own_text = " ".join(" ".join(map(text_of, own)).split())
        lines = Counter(" ".join(line.lstrip(" -*#").split()) for line in text.splitlines())
        for line, count in lines.items():
            if len(line) > 20 and line in everything:
                copies = max(count - own_text.count(line), 0)
                lost -= words(f"{line} " * copies)
        total += words(text).total()
        kept += words(text).total() - lost.total()
    return kept, total


def orders_in(item: Item) -> int:
    """The sentences and bullets that give an order. The steps of a procedure count as one."""
    prose = re.sub(CODE, "code", item.value or "")
    prose = re.sub(r"(?ms)^\d+\. .*", "Follow the steps.", prose)
    sentences = re.split(r"(?<=[.!?:])\s+(?=[A-Z*])|\n\s*[-*+] |\n\n", prose)
    return sum(bool(re.search(ORDER, sentence)) for sentence in sentences)


def imported(project: Path) -> tuple[list[Item], int, int, int]:
    """The items, the words kept, all words, and what a second import adds."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(project, Path(scratch, "project"), symlinks=True)).resolve()
        with Workspace.open(root) as workspace:
            report = workspace.memory.import_folder(root)
            items = [proposal.item for proposal in workspace.memory.pending()]
            again = workspace.memory.import_folder(root).added
        shutil.rmtree(root / ".anymo")
        return items, *words_kept(root, report.rule_files, items), again


def measure(data: Path) -> Iterator[Row]:
    parts = sorted((data / "rule_files").glob("*/"), reverse=True)
    if not parts:
        sys.exit(f"No projects in {data / 'rule_files'}; docs/importing.md describes the folder.")
    for part in parts:
        name = part.name.replace("_", " ")
        results = [imported(project) for project in sorted(part.iterdir())]
        items = [item for found, *_ in results for item in found]
        kept = sum(kept for _, kept, _, _ in results)
        total = sum(total for _, _, total, _ in results)
        detail = f"{kept:,} of {total:,} in {len(results)} projects"
        yield Row(f"Words kept, {name}", kept / total, at_least=0.98, detail=detail)
        worst = min(kept / total for _, kept, total, _ in results)
        yield Row(f"Words kept in the worst project, {name}", worst, at_least=0.98)
        single = sum(orders_in(item) <= 1 for item in items)
        detail = f"{single:,} of {len(items):,}"
        yield Row(f"Items with at most one order, {name}", single / len(items), detail=detail)
        sizes = [words(item.value or "").total() for item in items]
        yield Row(f"Words in the median item, {name}", median(sizes))
        yield Row(f"Added by a second import, {name}", sum(r[-1] for r in results), at_most=0)
