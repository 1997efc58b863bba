"""Tells from git which anchors an item had, where its approval recorded none."""

import bisect
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from pathlib import Path

from anymo.memory.anchors.mentions import Mention, first_among, mentions_in
from anymo.memory.anchors.records import SYMBOL_KINDS, Anchor, Anchoring
from anymo.memory.anchors.survey import Place, Survey
from anymo.memory.anchors.trees import Commits, Deadline
from anymo.memory.items import Item
from anymo.memory.sharing.files import FOLDER
from anymo.memory.sharing.store import id_of
from anymo.storage.checkouts import Checkout

_CHANGE = re.compile(r"(?:^|\0)\n?(\w{40,64})(?=\0)|:\d+ \d+ \w+ (\w+) [AMT]\0([^\0]*)")


class History:
    """The commits that lead to what is checked out.

    Attributes:
        places: Where each anchor that was found used to be.
        is_partial: Whether the clone lacks commits or files that were needed.
    """

    def __init__(self, root: Path, checkout: Checkout, deadline: Deadline) -> None:
        self.places: dict[Anchor, Place] = {}
        self._root = root
        self._deadline = deadline
        self.is_partial = False
        self._is_shallow = (checkout.common / "shallow").exists()

    def anchorings(self, items: Sequence[Item]) -> Iterator[Anchoring]:
        """Yield what each item cited that existed when it was approved.

        An anchoring `is_whole` if no later commit or fetch could add to it.

        Raises:
            GitError: git cannot read the history.
            TimeoutError: The deadline has passed.
        """
        mentions = {item.id: mentions_in(item) for item in items}
        groups: dict[tuple[tuple[str, ...], bool], list[str]] = defaultdict(list)
        for item in items:
            if mentions[item.id]:
                groups[self._commits_of(item)].append(item.id)
            else:
                yield Anchoring(item.id, is_whole=True)
        every = _anchors_of([each for of_one in mentions.values() for each in of_one])
        words = {anchor.name.encode() for anchor in every if anchor.kind in SYMBOL_KINDS}
        commits = Commits(self._root, self._deadline, words)
        for (commit_ids, is_final), ids in groups.items():
            of_the_group = [mention for id in ids for mention in mentions[id]]
            existing = _existing(commits, commit_ids, of_the_group)
            self.places |= existing
            self.is_partial = self._is_shallow or commits.lacks_files
            for id in ids:
                spans = filter(None, (first_among(mention, existing) for mention in mentions[id]))
                yield Anchoring(id, tuple(spans), is_whole=is_final and not self.is_partial)

    def _commits_of(self, item: Item) -> tuple[tuple[str, ...], bool]:
        """The commits that show the project as the item knew it, and whether they always will.

        What was not yet committed at an approval is in the commit after it.
        """
        if item.store == "shared" and item.id in self._commits_of_shared_files:
            return (self._commits_of_shared_files[item.id],), True
        times, commits = self._timeline
        moment = int((item.decided or item.created).timestamp())
        before = commits[: bisect.bisect_right(times, moment)][-1:]
        after = commits[bisect.bisect_left(times, moment) :][:1]
        return tuple(dict.fromkeys(before + after)), bool(after) and item.store != "shared"

    @cached_property
    def _timeline(self) -> tuple[list[int], list[str]]:
        """The times of the branch's commits, rising, and their ids."""
        options = ("--first-parent", "--timestamp", "--reverse", "--ignore-missing")
        words = self._deadline.git(self._root, "rev-list", *options, "HEAD", "--").decode().split()
        times = map(int, words[::2])
        commits = sorted(zip(times, words[1::2], strict=True), key=itemgetter(0))
        return [time for time, _ in commits], [id for _, id in commits]

    @cached_property
    def _commits_of_shared_files(self) -> dict[str, str]:
        """For each version of a shared file, the first commit that had its text."""
        options = ("--format=%H", "--raw", "--no-abbrev", "-z", "--no-renames", "-m", "--root")
        quiet = ("--no-show-signature", "--no-follow", "--topo-order", "--reverse")
        log = self._deadline.git(self._root, "log", *options, *quiet, "HEAD", "--", f"{FOLDER}/")
        first_with_blob: dict[str, str] = {}
        commits = {}
        commit = ""
        for header, blob, path in _CHANGE.findall(os.fsdecode(log)):
            commit = header or commit
            if blob:
                name = path.rpartition("/")[2]
                commits[id_of(name, blob)] = first_with_blob.setdefault(blob, commit)
        return commits


def _existing(commits: Commits, ids: Sequence[str], mentions: list[Mention]) -> dict[Anchor, Place]:
    existing: dict[Anchor, Place] = {}
    for id in ids:
        unfound = [mention for mention in mentions if not first_among(mention, existing)]
        if unfound:
            survey = Survey(commits.tree_of(id), _anchors_of(unfound), is_strict=True)
            if not survey.is_whole:
                raise TimeoutError
            existing = survey.found | existing
    return existing


def _anchors_of(mentions: list[Mention]) -> set[Anchor]:
    return {anchor for mention in mentions for anchor in mention.values()}
