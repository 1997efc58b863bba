from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anymo.isolation.patches import Found, Patch
from anymo.isolation.policy import MOST_FILE_BYTES, MOST_FILES
from anymo.isolation.verifier import verify


def plan(**workers):
    sets = {name: [Patch(path, b"x", None) for path in paths] for name, paths in workers.items()}
    return verify(sets, defaultdict(Found))


@pytest.mark.parametrize(
    ("one", "other", "why"),
    [
        ("a", "a", "also changed by w2"),
        ("a", "a/b/c", "file against a folder"),
        ("d/a", "D/b", "only in case"),
        ("Readme", "README", "only in case"),
        ("caf\u00e9", "cafe\u0301", "only in case"),
        ("A", "a/b", "only in case"),
    ],
)
def test_a_clash_is_named_on_both_sides_and_spares_the_others(one, other, why):
    found = plan(w1=[one, "free"], w2=[other], w3=["e/f"], w4=["e/g"])
    assert why in found["w1"].conflicts[one] and [*found["w1"].conflicts] == [one]
    assert [*found["w2"].conflicts] == [other]
    assert [name for name, verdict in found.items() if verdict.merges_by_itself] == ["w3", "w4"]


paths = st.lists(st.sampled_from("aAbc"), min_size=1, max_size=3).map("/".join)


@given(st.lists(paths, min_size=2, max_size=6))
def test_a_path_is_in_conflict_just_when_it_cannot_stand_beside_another(every):
    def clash(one, other):
        for a, b in zip(one.split("/"), other.split("/"), strict=False):
            if a != b:
                return a.lower() == b.lower()
        return True

    found = plan(**{f"w{n}": [path] for n, path in enumerate(every)})
    for n, path in enumerate(every):
        expected = any(clash(path, other) for other in every[:n] + every[n + 1 :])
        assert bool(found[f"w{n}"].conflicts) == expected


@pytest.mark.parametrize(
    "path",
    """.github/workflows/ci.yml .gitlab-ci.yml .ci/run .husky/pre-commit plugins/p/plugin.toml
    .claude/settings.json .mcp.json sub/AGENTS.md CLAUDE.local.md Makefile tests/conftest.py
    package.json vite.config.ts Jenkinsfile azure-pipelines.yml x.pth setup.py .envrc
    anymo.project.toml hooks/post-merge Dockerfile""".split(),
)
def test_a_new_file_that_something_will_run_waits(path):
    assert plan(w=[path])["w"].risks == {path: "may be run or obeyed by a tool"}


def test_ordinary_new_files_do_not():
    paths = "notes/plan.md src/agent.py docs/hooks.md data/.gitkeep tests/test_a.py".split()
    assert plan(w=paths)["w"].merges_by_itself


@pytest.mark.parametrize(
    "patch",
    [
        Patch("a", b"#!/bin/sh", None),
        Patch("a", b"x", None, is_executable=True),
        Patch("a", b"\0", None, is_binary=True),
        Patch("a", b"x" * (MOST_FILE_BYTES + 1), None),
        Patch("a", b"x", b"old"),
        Patch("a", None, b"old"),
    ],
)
def test_other_risks_wait(patch):
    verdict = verify({"w": [patch]}, {"a": Found(patch.base)})["w"]
    assert [*verdict.risks] == ["a"] and not verdict.conflicts


def test_many_files_wait():
    assert not plan(w=[f"f{n}" for n in range(MOST_FILES + 1)])["w"].merges_by_itself
