"""A child looks at the files while a search starts. Whatever it finds, the answer is current."""

import os
import subprocess
import sys

import pytest
from support import write

# As for a large project on two cores, and with a count of the looks that the search takes itself.
SEARCH = """
import os, sys
from anymo.__main__ import main
from anymo.search.sources import head_start
from anymo.storage.stamps import Snapshot

head_start._WORTH_IT_FROM_BYTES = 0
os.sched_getaffinity = lambda process: {0, 1}
look, parent = Snapshot.stamps_now, os.getpid()
Snapshot.stamps_now = lambda *given: (os.getpid() == parent and print("looked")) or look(*given)
main()
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks for this.")


def search(root, *options):
    command = [sys.executable, "-c", SEARCH, "search", "walrus", *map(str, options)]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def indexed(ws, root):
    write(root, {"a.md": "A walrus", "b.md": "An otter"})
    ws.query("walrus")
    return root


def test_the_search_takes_the_childs_word_and_notices_an_edit(indexed):
    found = search(indexed)
    assert "a.md" in found and "b.md" not in found and "looked" not in found
    write(indexed, {"b.md": "A walrus too"})
    os.remove(indexed / "a.md")
    found = search(indexed)
    assert "b.md" in found and "a.md" not in found


def test_an_answer_for_another_workspace_is_not_used(indexed, tmp_path):
    other = tmp_path / "other"
    write(other, {"c.md": "Another walrus"})
    search(other, "--workspace", other)
    found = search(indexed, f"--workspace={other}")
    assert "c.md" in found and "looked" in found


def test_a_damaged_index_is_built_again(indexed):
    (indexed / ".anymo/query/files.db").write_bytes(b"damaged" * 1000)
    assert "a.md" in search(indexed)
