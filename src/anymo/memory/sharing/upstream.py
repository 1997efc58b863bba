"""The upstream default branch, as this clone last fetched it. Nothing here uses the network."""

import os
import re
from pathlib import Path

import msgspec

from anymo.errors import GitError
from anymo.memory.sharing.files import FOLDER, MAX_FILE_BYTES, MOST_FILES, Listing, is_an_item
from anymo.memory.sharing.refs import USUAL_BRANCHES, Refs, Remote
from anymo.storage.checkouts import Checkout


class NoDefaultBranchError(GitError):
    """git works, but this clone does not know which branch counts as reviewed."""


class Blob(msgspec.Struct, frozen=True):
    """One entry of the shared folder in a commit."""

    id: str
    problem: str = ""


class Upstream(Refs):
    """Reads one repository's default branch through git."""

    def __init__(self, checkout: Checkout, root: Path) -> None:
        super().__init__(checkout)
        self._folder = (root.relative_to(checkout.top) / FOLDER).as_posix()

    def tip(self, remote: Remote) -> str | None:
        """Return the default branch's commit, or None if the remote has no branch yet."""
        prefix = f"refs/remotes/{remote.name}/"
        local = [f"refs/heads/{name}" for name in USUAL_BRANCHES]
        listed = self._git("for-each-ref", "--format=%(objectname) %(refname)", prefix, *local)
        lines = (line.partition(" ") for line in os.fsdecode(listed).split("\n"))
        commits = {name: commit for commit, _, name in lines}
        if f"{prefix}HEAD" in commits:
            return commits[f"{prefix}HEAD"]
        # `git remote add` records no default. It is plain if only one usual name is in use.
        usual = [name for name in USUAL_BRANCHES if prefix + name in commits]
        if len(usual) == 1 and f"refs/heads/{usual[0]}" in commits:
            return commits[prefix + usual[0]]
        advice = f"`git remote set-head {remote.name} --auto`"
        if not any(name.startswith(prefix) for name in commits):
            if self._checkout.main_top or not self._checkout.is_a_worktree:
                return None
            advice = f"`git remote set-branches {remote.name} '*'`, `git fetch` and {advice}"
        raise NoDefaultBranchError(
            f"the default branch of {remote.name} is not known. Run {advice}"
        )

    def fork_point(self, tip: str) -> str | None:
        """Return the last commit that the checked-out branch has in common with upstream."""
        try:
            return self._git("merge-base", "HEAD", tip).decode().strip()
        except GitError:  # A shallow clone, or a branch without a commit.
            return None

    def blobs(self, commit: str | None) -> dict[str, Blob]:
        """List the shared files of a commit, by name."""
        if commit is None:
            return {}
        listed = self._git("ls-tree", "-z", "--long", commit, "--", f"{self._folder}/")
        blobs: dict[str, Blob] = {}
        for entry in os.fsdecode(listed).split("\0")[:-1]:
            summary, _, path = entry.partition("\t")
            mode, _, id, size = summary.split()
            name = path.rpartition("/")[2]
            if is_an_item(name):
                blobs[name] = Blob(id, _problem_with(mode, size, len(blobs)))
        return blobs

    def listing(self, blobs: dict[str, Blob]) -> Listing:
        """Read files that `blobs` listed."""
        listing = Listing(problems={name: b.problem for name, b in blobs.items() if b.problem})
        wanted = {name: blob.id for name, blob in blobs.items() if not blob.problem}
        asked = "".join(f"{id}\n" for id in wanted.values()).encode()
        output = self._git("cat-file", "--batch", input=asked) if wanted else b""
        position = 0
        for name in wanted:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise GitError(f"this clone lacks {name} of the default branch. Run `git pull`")
            listing.data[name] = output[start : start + int(size)]
            position = start + int(size) + 1
        return listing

    def changes(self, since: str | None, tip: str) -> list[tuple[str, str]]:
        """List the name and new blob of each file that upstream has added, changed or removed."""
        commits = f"{since}..{tip}" if since else tip
        options = (
            "--format=",
            "--raw",
            "--no-abbrev",
            "-z",
            "--no-renames",
            "--first-parent",
            "-m",
        )
        try:
            listed = self._git("log", *options, commits, "--", f"{self._folder}/")
        except GitError:  # History was rewritten, and that commit is gone.
            return []
        entries = re.findall(r":\d+ \d+ \w+ (\w+) \w+\0([^\0]*)", os.fsdecode(listed))
        return [(path.rpartition("/")[2], blob_id) for blob_id, path in entries]

    def current_tip(self) -> str:
        """Return the default branch's commit, or "" if there is none or git cannot tell."""
        remote = self.remote()
        try:
            return (self.tip(remote) if remote else None) or ""
        except GitError:
            return ""

    @property
    def is_sparse(self) -> bool:
        """Whether the working tree may lack files on purpose."""
        return (self._checkout.git_folder / "info/sparse-checkout").exists()

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        from anymo.safety.git import git

        top = self._checkout.top
        return git(top, "--literal-pathspecs", *arguments, input=input, may_fetch=False)


def _problem_with(mode: str, size: str, earlier_files: int) -> str:
    if not mode.startswith("100"):
        return "it is a link" if mode == "120000" else "it is not a file"
    if not size.isdigit():
        return "this clone has not fetched it"
    if int(size) > MAX_FILE_BYTES:
        return "it is over the limit of 2 MiB"
    return (
        f"the folder is over the limit of {MOST_FILES:,} files"
        if earlier_files >= MOST_FILES
        else ""
    )
