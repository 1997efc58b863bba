"""Public repositories as they were at one commit, with later commits as tasks."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import releases

_SOURCE = re.compile(r"\.(?:c|cc|cpp|go|h|hpp|java|js|py|rb|rs|ts)$")
_NOT_SOURCE = re.compile(
    r"(?:^|/)(?:_?(?:tests?|spec|examples?|samples?|bench\w*|docs?|fuzz\w*|vendor)/|test_)"
    r"|[._](?:tests?|spec|tst)\.|Tests?\.java$"
)
_CHORE = re.compile(
    r"(?i)^(?:chore|docs?|style|ci|build|tests?|revert|merge|release|bump|v?\d+\.\d+)\b"
    r"|\b(?:typos?|spelling|lint\w*|clippy|rubocop|(?:go|rust)fmt|clang-format|whitespace"
    r"|formatting|changelog|copyright|clean ?up|javadocs?|comments?)\b"
)


@dataclass(frozen=True)
class Project:
    repository: str
    base: str  # The commit whose files and history are searched.
    last: str  # The tasks lie between the two.

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


@dataclass(frozen=True)
class Task:
    text: str
    files: frozenset[str]


def git(folder: Path, *arguments: object) -> str:
    command = ["git", "-c", "core.quotePath=false", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return done.stdout.decode("utf-8", "replace")


def cloned(repository: str) -> Path:
    """A bare clone in the cache, made on first use."""
    folder = releases.CACHE / "repositories" / repository
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        git(folder.parent, "clone", "--bare", f"https://github.com/{repository}", folder)
    return folder


def check_out(repository: str, commit: str, folder: Path) -> Path:
    """Make a checkout that has no ref to any later commit."""
    git(folder.parent, "init", "-q", folder)
    (folder / ".git/objects/info/alternates").write_text(f"{cloned(repository)}/objects\n")
    git(folder, "checkout", "-q", "-B", "main", commit)
    return folder


def tasks_of(project: Project) -> list[Task]:
    """The later commits that change one to three existing source files and are no chores."""
    clone = cloned(project.repository)
    existing = set(git(clone, "ls-tree", "-r", "--name-only", project.base).splitlines())
    options = ("--no-merges", "--no-renames", "--name-only", "--format=%x00%s")
    tasks = {}
    for entry in git(clone, "log", *options, f"{project.base}..{project.last}").split("\0")[1:]:
        subject, *paths = entry.splitlines()
        files = {path for path in paths if _SOURCE.search(path) and not _NOT_SOURCE.search(path)}
        text = re.sub(r"\s*\(#\d+\)", "", subject)
        is_a_task = len(text.split()) >= 3 and not _CHORE.search(text)
        if is_a_task and 1 <= len(files) <= 3 and files <= existing:
            tasks[text] = Task(text, frozenset(files))
    return list(tasks.values())
