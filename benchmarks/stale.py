"""Stale memory: real projects' rules, saved at one commit and checked 200 commits later.

DATA/repositories/OWNER+NAME is a clone of each project, with its history. It needs Universal
Ctags. `stale_truth.py` says how the truth is found.

Usage: stale.py DATA [OWNER/NAME...] also lists each rule on which Anymo and the truth differ.
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from stale_truth import Project, anchors_of, git, rules_of
from targets import Row, show

from anymo import Workspace
from anymo.memory.anchors.report import Stale

COMMITS = 200
MOST_WINDOWS = 8
RULE_FILES = r"(^|/)(AGENTS|CLAUDE|GEMINI|CRUSH|copilot-instructions)\.md$"
# Each project with the commit at which its last window ends.
TUNED_ON = {
    "github/github-mcp-server": "64a49f34d076b6f5917dae1424521d43c7bcae84",
    "browser-use/browser-use": "85ddbfedf609166b2d2c76c3d80506649fee82a9",
    "basicmachines-co/basic-memory": "4d1dfdb7e2cf9bfaff83c75daa8f02ce45ccc552",
    "coder/mux": "f2160b194cc458a220103e288ea89f5d137b5367",
    "elie222/inbox-zero": "4f70dcefc55c65f2664ec27a19e118003138fb5f",
    "modelcontextprotocol/python-sdk": "57394b0548d1e2dc2dce8d67d84985769df3b8bb",
}
KEPT_ASIDE = {
    "microsoft/agent-framework": "5eb3eb745e16324ac7bffb1dbe006d8f13c8d993",
    "colinhacks/zod": "e516c3baf22615e20934116abebfed6c000222c2",
    "cloudflare/workers-sdk": "f8308360283f97d33e188aee2e19c1ef9c09524a",
    "jdx/mise": "70e94a1f89fa27f3bbc2b933c6891a124f5ef04c",
    "PrefectHQ/fastmcp": "743ddffd0a0722858a1eec6ebf93b9e315d75b96",
    "pydantic/pydantic-ai": "4fda38988f2939fa6ea9cdefcf120693e10ef491",
    "openai/openai-agents-python": "7f7a44f8dc0650296bd5ab6c745c9bcbaa6ac3b7",
    "steveyegge/beads": "fbcee6c6246c874ed98a129d9c1ac22127d8c585",
    "charmbracelet/crush": "37f36e93824e5c4f892e4a817f7f628e2682fe14",
}


def rules_in(project: Project) -> dict[str, str]:
    """Each rule with the folder of its file."""
    rules: dict[str, str] = {}
    for file in project.files:
        if re.search(RULE_FILES, file) and not (project.folder / file).is_symlink():
            folder = re.sub(r"^\.github$", "", file.rpartition("/")[0])
            text = (project.folder / file).read_text("utf-8", "replace")
            rules = dict.fromkeys(rules_of(text), folder) | rules
    return rules


def saved(rules: dict[str, str], root: Path, notes: Path) -> dict[str, str]:
    """Import the rules, a nested file's with its folder as their path. Returns them by key."""
    by_key = {f"rule-{number}": rule for number, rule in enumerate(rules)}
    notes.mkdir()
    for key, rule in by_key.items():
        head = f'paths: ["{rules[rule]}/**"]\n' if rules[rule] else ""
        (notes / f"{key}.md").write_text(f"---\nname: {key}\n{head}---\n{rule}\n", "utf-8")
    with Workspace.open(root) as workspace:
        workspace.memory.import_folder(notes, approve=True, allow_threat=True)
        return {item.key: by_key[item.key] for item in workspace.memory.list()}


def check_out(root: Path, commit: str) -> Project:
    git(root, "checkout", "-qf", commit)
    git(root, "reset", "-q", commit)  # Where a large file is missing, the checkout stops short.
    return Project(root)


def checked(root: Path) -> dict[str, Stale]:
    with Workspace.open(root) as workspace:
        return {stale.key: stale for stale in workspace.memory.check().stale}


def as_shared_files(root: Path, notes: Path, first: str, last: str) -> dict[str, Stale]:
    """Check as CI would, had the rules been committed as shared files at the first commit."""
    for folder in (".anymo", ".git/anymo", ".agents/memory"):
        shutil.rmtree(root / folder, ignore_errors=True)
    shutil.copytree(notes, root / ".agents/memory")
    parents: list[str] = []
    for commit in (first, last):
        git(root, "read-tree", commit)
        git(root, "add", "-f", ".agents/memory")
        tree = git(root, "write-tree", "--missing-ok").strip()
        author = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        parents = ["-p", git(root, *author, "commit-tree", tree, *parents, "-m", "A").strip()]
    git(root, "reset", "-q", parents[1])
    return checked(root)


def replayed(root: Path, first: str, last: str, *, verbose: bool) -> Counter[str]:
    git(root, "clean", "-qffdx")
    shutil.rmtree(root / ".git/anymo", ignore_errors=True)
    before = check_out(root, first)
    git(root, "clean", "-qffdx")
    rules = rules_in(before)
    if not rules:
        return Counter()
    before.search_for(rules)
    with tempfile.TemporaryDirectory() as scratch:
        notes = Path(scratch, "notes")
        by_key = saved(rules, root, notes)
        after = check_out(root, last)
        after.search_for(rules)
        git(root, "clean", "-qffdx", "-e", ".anymo")
        results = {"recorded": checked(root), "in CI": as_shared_files(root, notes, first, last)}
    counts = Counter(windows=1, rules=len(by_key))
    for key, rule in by_key.items():
        anchors = anchors_of(rule, rules[rule], before)
        gone = [name for name, test in anchors.items() if not test(after)]
        counts["by its text"] += bool(gone)
        counts["both, by its text"] += bool(gone) and key in results["recorded"]
        if rules[rule] and rules[rule] not in after.paths:
            gone.append(rules[rule])
        counts["stale"] += bool(gone)
        for way, marked in results.items():
            counts[f"marked, {way}"] += key in marked
            counts[f"both, {way}"] += bool(gone) and key in marked
        found = [marked[key].missing if key in marked else () for marked in results.values()]
        if verbose and any(bool(gone) != bool(each) for each in found):
            print(f"  {first[:9]} truth {gone}, Anymo {found}: {rule[:160]!r}", flush=True)
    if verbose:
        renames = {n: s.renames.get(n) for s in results["recorded"].values() for n in s.missing}
        print(f"  {first[:9]} renames: {renames}", flush=True)
    return counts


def of_a_project(data: Path, name: str, tip: str, *, verbose: bool = False) -> Counter[str]:
    """Replay windows that follow one another along the default branch, back from the tip."""
    source = data / "repositories" / name.replace("/", "+")
    commits = git(source, "rev-list", "--first-parent", tip).split()[::COMMITS][: MOST_WINDOWS + 1]
    if not commits:
        sys.exit(f"Clone {name} to {source}, with its history.")
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project")
        git(source, "clone", "-q", "--shared", "--no-checkout", ".", str(root))
        for first, last in zip(commits[1:], commits, strict=False):
            counts.update(replayed(root, first, last, verbose=verbose))
    return counts


def rows(label: str, counts: Counter[str]) -> Iterator[Row]:
    stale = counts["stale"]
    where = f"{counts['rules']:,} rules in {counts['windows']} windows"
    for way in ("recorded", "in CI"):
        both = counts[f"both, {way}"]
        marked = counts[f"marked, {way}"]
        found = 100 * both / max(stale, 1)
        yield Row(f"Stale found, {label}, {way}, %", found, 90, None, f"{both} of {stale}; {where}")
        right = 100 * both / max(marked, 1)
        yield Row(f"Marked are stale, {label}, {way}, %", right, 90, None, f"{both} of {marked}")
    # When a nested rule file's folder goes, all its rules are stale at once, and easily found.
    both = counts["both, by its text"]
    stale = counts["by its text"]
    found = 100 * both / max(stale, 1)
    yield Row(f"Stale by their text found, {label}, %", found, None, None, f"{both} of {stale}")


def measure(data: Path) -> Iterator[Row]:
    for label, projects in {"tuned on": TUNED_ON, "kept aside": KEPT_ASIDE}.items():
        counts = Counter[str]()
        for name, tip in projects.items():
            counts.update(of_a_project(data, name, tip))
        yield from rows(label, counts)


if __name__ == "__main__":
    for name in sys.argv[2:] or TUNED_ON | KEPT_ASIDE:
        tip = (TUNED_ON | KEPT_ASIDE)[name]
        show(rows(name, of_a_project(Path(sys.argv[1]), name, tip, verbose=True)))
