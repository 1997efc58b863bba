"""Which patches may merge with nobody looking: small new text files that nothing will run."""

import re
from collections.abc import Mapping, Sequence

from anymo.isolation.patches import Found, Patch

MOST_FILES = 100
MOST_BYTES = 1 << 20
MOST_FILE_BYTES = 100 << 10

# Every hidden name counts, since each new tool brings its own.
_RUN_BY_SOMETHING = re.compile(
    r"""(?ix) (?:^|/) (?:
        \.(?!(?:git)?keep$)
      | (?:plugins|(?:git-?)?hooks|ci|node_modules|site-packages|__pycache__|venv)/
      | (?: (?:agents?|claude|gemini|qwen|skill)(?:\.\w+)?\.md
          | (?:mcp|opencode|hooks)\.(?:jsonc?|toml)
          | anymo\.project\.toml | (?:gnu)?makefile | cmakelists\.txt | lefthook[^/]*
          | (?:just|task|rake|gem|vagrant|proc|brew|gulp|grunt|jenkins|docker|container)file[^/]*
          | (?:docker-)?compose[^/]*\.ya?ml | [^/]*pipelines?\.ya?ml
          | (?:appveyor|buildspec|cloudbuild|codemagic)\.ya?ml
          | (?:conftest|setup|noxfile|sitecustomize|usercustomize)\.py | (?:tox|pytest)\.ini
          | setup\.cfg | (?:pyproject|cargo|mise|uv)\.toml | requirements[^/]*\.txt
          | (?:package|package-lock|composer|deno)\.json | build\.rs | pom\.xml
          | meson\.build | sconstruct | sconscript
          | [^/]*\.(?:config\.[cm]?[jt]s|gradle(?:\.kts)?|code-workspace)
          | [^/]*\.(?:pth|mk|sh|bash|zsh|fish|ps1|bat|cmd|desktop|service|vim|bazel|bzl|props)
        ) [. ]*$
    )"""
)


def risks(patches: Sequence[Patch], tree: Mapping[str, Found]) -> dict[str, str]:
    """Why each of one worker's patches needs approval, by path."""
    size = sum(len(patch.content or b"") for patch in patches)
    is_large = len(patches) > MOST_FILES or size > MOST_BYTES
    reasons = {}
    for patch in patches:
        risk = _risk(patch, tree[patch.path])
        if risk:
            reasons[patch.path] = risk
        elif is_large:
            reasons[patch.path] = "is part of a large change"
    return reasons


def _risk(patch: Patch, found: Found) -> str:
    if patch.content is None:
        return "deletes a file"
    if patch.action == "overwrite":
        return "overwrites a file"
    has_risky_name = any(map(_RUN_BY_SOMETHING.search, (patch.path, *found.aliases)))
    if patch.is_executable or patch.content[:2] == b"#!" or has_risky_name:
        return "may be run or obeyed by a tool"
    if patch.is_binary:
        return "is binary"
    if len(patch.content) > MOST_FILE_BYTES:
        return "is large"
    return ""
