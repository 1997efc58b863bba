"""Which of a project's rules went stale between two commits, found without Anymo's code.

A rule is a list item, table row, paragraph or code block of a rule file. Its names are:

- paths: words with a slash or a file's ending, or in backticks, that `git ls-tree` lists as a
  file or folder from the root or the rule file's folder, or else as the end of a path;
- symbols: identifiers that are shaped like code or are the whole of a code span, and that
  Universal Ctags finds defined; or else, if shaped like code, that `grep -w` finds in code;
- scripts: the word after a runner, if package.json has it, Ctags finds it as a make target, or
  `git grep` finds it as a recipe of just, Task or mise.

A rule is stale if a name passes its test at the first commit, and fails it at the second.
"""

import json
import re
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

LANGUAGES = "Python,Go,Rust,JavaScript,TypeScript,C,C++,Java,Ruby,Sh,Make"
DEFINITIONS = set(
    "class function func method member methodSpec struct interface enum type talias alias typedef "
    "macro module variable var const constant generator".split()
)
PROSE = [f":!*.{ending}" for ending in "md mdx mdc rst txt snap lock jsonl svg patch".split()]
SHAPED = r"[^\W_]_+[^\W_]|[a-z][A-Z]"
RECIPES = [
    ("just", r"^@?\K[\w-]+(?=[^:]*:(?!=))", ["justfile", "Justfile"]),
    ("task", r"^  \K[\w:-]+(?=:)", ["Taskfile.y*ml"]),
    ("mise", r'^\[(tasks\.)?"?\K[\w:-]+(?="?\])', ["mise.toml", ".mise.toml", "tasks.toml"]),
]
Test = Callable[["Project"], bool]


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True)
    return done.stdout.decode("utf-8", "replace")


def rules_of(text: str) -> list[str]:
    rules = []
    for number, part in enumerate(re.split(r"(?ms)^[ \t]*```[^\n]*\n", text)):
        pieces = [part] if number % 2 else re.split(r"\n\s*\n|\n(?=\s*(?:[-*|]|\d+\.) )", part)
        rules += [piece.strip() for piece in pieces if len(piece.split()) > 1]
    return list(dict.fromkeys(rules))


class Project:
    """What a checkout has, as git and Ctags tell it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = git(folder, "ls-tree", "-r", "-z", "--name-only", "HEAD").split("\0")[:-1]
        self.paths = {str(path) for file in map(Path, self.files) for path in (file, *file.parents)}
        self.endings = {p.split("/", n)[-1] for p in self.paths for n in range(p.count("/") + 1)}
        self.defined: set[str] = set()
        self.scripts: set[tuple[str, str]] = set()
        options = [f"--languages={LANGUAGES}", "--map-TypeScript=+.tsx", "--links=no", "-L", "-"]
        tags = subprocess.run(
            ["ctags", *options, "-x", "--sort=no", "--_xformat=%N\t%K"],
            cwd=folder,
            input="\n".join(self.files).encode(),
            capture_output=True,
            check=True,
        )
        for line in tags.stdout.decode("utf-8", "replace").split("\n"):
            name, _, kind = line.rpartition("\t")
            if kind in DEFINITIONS:
                self.defined.add(name)
            elif kind == "target":
                self.scripts.add(("make", name))
        for file in self.files:
            if Path(file).name == "package.json":
                try:
                    scripts = json.loads((folder / file).read_bytes()).get("scripts", {})
                except (ValueError, OSError):
                    continue
                self.scripts.update(("npm", name) for name in scripts)
        for runner, pattern, files in RECIPES:
            lines = git(folder, "grep", "-hoP", pattern, "HEAD", "--", *files)
            self.scripts.update((runner, name) for name in lines.split())
        self._used: set[str] = set()

    def search_for(self, rules: Iterable[str]) -> None:
        """Find which of the rules' compound names the code has outside its comments."""
        words = set(re.findall(r"\b[A-Za-z_]\w{2,}", "\n".join(rules)))
        words = {word for word in words if re.search(SHAPED, word)} - self.defined
        code = git(self.folder, "grep", "-hI", "", "--", *PROSE).encode()
        command = ["grep", "-awF", *(f"-e{word}" for word in words or ["\1"])]
        done = subprocess.run(command, input=code, capture_output=True, env={"LC_ALL": "C"})
        for line in done.stdout.decode("utf-8", "replace").split("\n"):
            uncommented = re.split(r"^\s*(?:#|//|/?\*)|\s(?:#|//) ", line)[0]
            self._used.update(words.intersection(re.findall(r"\w+", uncommented)))

    def uses(self, word: str) -> bool:
        return word in self.defined or word in self._used


def names_in(rule: str, folder: str) -> dict[str, list[Test]]:
    """Each name with its tests. The first that the earlier commit passes is the one that counts."""
    rule = re.sub(r"https?://\S+", " ", rule)
    spans = set(re.findall(r"`([^`\n]+)`", rule))
    names: dict[str, list[Test]] = {}
    for runner, name in re.findall(
        r"\b(make|just|task|mise|npm|pnpm|yarn|bun) (?:run )?([\w:-]*\w)", rule
    ):
        script = ("npm" if runner in ("pnpm", "yarn", "bun") else runner, name)
        names[f"{runner} {name}"] = [lambda p, script=script: script in p.scripts]
    for word in re.split(r"[\s`'\"()\[\]<>,;:=|#!?]+", rule):
        word = re.sub(r"^\*\*(?!/)|(?<!/)\*\*$", "", word).rstrip(".")
        path = re.sub(r"^(\.\./|\./|/|@)+", "", word).rstrip("/")
        is_a_file = re.search(r"\w\.[a-z]{1,5}$|^\.\w|file$", word)
        if path and ("/" in word or is_a_file or word in spans):
            names[path] = _path_tests(path, folder, anywhere=bool("/" in word or is_a_file))
        if (
            "/" in word
            or "-" in word
            or (is_a_file and word.endswith((".py", ".go", ".ts", ".md")))
        ):
            continue
        is_a_span = any(re.fullmatch(rf"@?(\w+::)*{re.escape(word)}([(<:].*)?", s) for s in spans)
        for name in re.findall(r"\b[A-Za-z_]\w{2,}", word):
            is_shaped = re.search(SHAPED, name)
            tests = names.setdefault(name, [])
            if (is_shaped or is_a_span or f"{name}()" in rule) and not re.match("[A-Z]+_", name):
                tests.append(lambda p, name=name: name in p.defined)
            if is_shaped and (is_a_span or "_" in name or name[:2].islower()):
                tests.append(lambda p, name=name: p.uses(name))
    return names


def _path_tests(path: str, folder: str, *, anywhere: bool) -> list[Test]:
    def exists(path: str, among: set[str]) -> bool:
        if "*" not in path:
            return path in among
        signs = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
        pieces = re.split(r"(\*\*/|\*\*|\*)", path)
        pattern = re.compile("".join(signs.get(piece) or re.escape(piece) for piece in pieces))
        return any(map(pattern.fullmatch, among))

    if not re.search(r"\w.*[./]|^\w|^\.\w", path):
        return []
    tests: list[Test] = [
        lambda p: bool(folder) and exists(f"{folder}/{path}", p.paths),
        lambda p: exists(path, p.paths),
    ]
    return [*tests, lambda p: exists(path, p.endings)] if anywhere else tests


def anchors_of(rule: str, folder: str, project: Project) -> dict[str, Test]:
    anchors = {}
    for name, tests in names_in(rule, folder).items():
        passed = next((test for test in tests if test(project)), None)
        if passed:
            anchors[name] = passed
    return anchors
