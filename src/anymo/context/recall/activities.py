"""What an agent is probably doing, in the words that `when` phrases use for it."""

import re

from anymo.memory.triggers.commands import Words, program_of

# Any word on the left in a file's path stands for all those on the right.
_OF_FILES = {
    "test tests spec specs conftest testdata fixture fixtures": "test unit coverage",
    "e2e integration cypress playwright": "test e2e end-to-end integration",
    "snap snapshot snapshots": "snapshot",
    "migration migrations migrate alembic prisma": "migration schema database table column",
    "changelog changeset changesets changes news": "changelog changeset release note entry",
    "doc docs readme md mdx rst adoc": "docs documentation",
    "workflows circleci jenkinsfile ci": "ci workflow",
    "package.json pyproject.toml cargo.toml go.mod gemfile pom.xml build.gradle requirements.txt": (
        "dependency package library bump"
    ),
    "dockerfile compose.yml compose.yaml docker": "docker container image",
    "makefile cmakelists.txt justfile": "build",
    "locale locales i18n po": "translation i18n localisation localization",
    "css scss less": "css style",
    "jsx tsx vue svelte": "ui component frontend",
    "tf tfvars helm k8s deploy": "infrastructure deploy",
    "bench benches benchmark benchmarks": "benchmark performance",
    "eslint eslintrc golangci ruff.toml prettierrc": "lint linter format",
}
# The same for the first few words of a command.
_OF_COMMANDS = {
    "test pytest vitest unittest ctest nextest jest mocha rspec tox nox phpunit": "run test",
    "commit": "commit message",
    "push": "push branch",
    "tag release publish": "release publish tag version",
    "pr mr": "pr pull request",
    "install": "install dependency package library",
    "lint eslint ruff clippy fmt format prettier": "run lint linter format",
    "migrate alembic": "run migration",
    "deploy terraform kubectl helm": "deploy",
}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "uv", "poetry", "cargo", "go", "bundle")
_WORDS_OF_A_COMMAND = 3
_PARTS_OF_A_PATH = 4
_WORD = r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])"


def of_a_file(path: str) -> str:
    """Return words for working on a file: those of its kind, its name and its nearest folders."""
    *folders, name = path.split("/")
    signs = {name.lower(), *map(str.lower, re.findall(_WORD, path))}
    stem = name.rpartition(".")[0] or name
    own_words = re.findall(_WORD, " ".join([*folders, stem][-_PARTS_OF_A_PATH:]))
    return " ".join(_meanings(signs, _OF_FILES) + own_words)


def of_a_command(words: Words) -> str:
    """Return words for running a command: those of its kind, and its own first few."""
    arguments = [word for word in words[1:] if word[:1].isalpha() and "/" not in word]
    leading = [program_of(words), *arguments][:_WORDS_OF_A_COMMAND]
    own_words = re.findall(_WORD, " ".join(leading)[:200])
    signs = set(own_words)
    if leading[0] in _PACKAGE_MANAGERS and not signs.isdisjoint(("add", "get", "update")):
        signs.add("install")
    return " ".join(_meanings(signs, _OF_COMMANDS) + own_words)


def _meanings(signs: set[str], table: dict[str, str]) -> list[str]:
    return [meaning for words, meaning in table.items() if not signs.isdisjoint(words.split())]
