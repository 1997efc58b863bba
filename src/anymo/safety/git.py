"""Runs git without its hooks, and without variables that could aim it at another repository."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from anymo.errors import GitError
from anymo.safety.known_keys import child_environment

# Set inside a git hook. They would aim every command at the checkout.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)


def git(
    folder: Path,
    *arguments: str,
    input: bytes = b"",
    may_fetch: bool = True,
    seconds: float | None = None,
) -> bytes:
    """Run git in a folder and return its output, or raise GitError with its message.

    In a partial clone git fetches the objects that it lacks, unless `may_fetch` is false. After
    `seconds` it is ended, and TimeoutError is raised.
    """
    env = {
        name: value
        for name, value in child_environment().items()
        if name not in REPOSITORY_VARIABLES
    }
    if not may_fetch:
        env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    quiet = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "--no-optional-locks")
    try:
        done = run_git([*quiet, *arguments], folder, env, input=input, seconds=seconds)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    except OSError as error:
        raise GitError(f"Cannot run git in {folder}: {error.strerror}. Is it installed?") from error
    if done.returncode:
        raise GitError(f"git failed: {done.stderr.decode('utf-8', 'replace').strip()}")
    return done.stdout


def run_git(
    arguments: list[str],
    folder: Path,
    env: dict[str, str],
    *,
    input: bytes = b"",
    seconds: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git with exactly these arguments and variables, and capture what it prints."""
    if sys.platform == "win32":
        from anymo.safety.windows.jobs import started_in_a_job
        from anymo.safety.windows.programs import find_program

        program = find_program("git.exe", folder, env.get("PATH", ""))
        line = subprocess.list2cmdline([program, *arguments])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # The git.exe on the PATH only starts the real one, which a timeout must end too.
        with started_in_a_job(line, cwd=folder, env=env, **pipes) as child:
            output, errors = child.communicate(input, seconds)
            return subprocess.CompletedProcess(line, child.returncode, output, errors)
    command = ["git", *arguments]
    return subprocess.run(
        command, cwd=folder, env=env, input=input, capture_output=True, timeout=seconds
    )


def three_way(base: bytes | None, ours: bytes | None, theirs: bytes | None) -> bytes | None:
    """Combine two edits of `base`. Return None if they overlap, or if there is no git."""
    if base is None or ours is None or theirs is None:
        return None
    with tempfile.TemporaryDirectory(prefix="anymo-") as scratch:
        versions = {"ours": ours, "base": base, "theirs": theirs}
        for name, content in versions.items():
            Path(scratch, name).write_bytes(content)
        try:
            return git(Path(scratch), "merge-file", "--stdout", *versions)
        except GitError:
            return None
