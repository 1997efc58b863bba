import os

import pytest
from support import write

from anymo.errors import AccessError
from anymo.safety.contained import MAX_BYTES, ContainedFolder


@pytest.fixture
def folder(root):
    write(root.parent, {"outside/private.txt": "private", "project/docs/a.txt": "inside"})
    (root / "out").symlink_to(root.parent / "outside")
    (root / "out.txt").symlink_to(root.parent / "outside/private.txt")
    (root / "dangling").symlink_to(root.parent / "outside/new.txt")
    (root / "state").symlink_to(".anymo")
    return ContainedFolder(root)


@pytest.mark.parametrize(
    "path",
    [
        *("../outside/private.txt", "docs/../../outside/x", "..\\x", "/x", "C:\\x", "", ".", "a\0"),
        *("out/private.txt", "out.txt", "dangling", ".anymo/x", "sub/.GIT/config", "state/x"),
    ],
)
def test_a_path_that_leaves_or_is_closed_is_refused(folder, root, path):
    with pytest.raises(AccessError):
        folder.read_text(path)
    with pytest.raises(AccessError):
        folder.write(path, "changed")
    assert [p.read_text() for p in (root.parent / "outside").iterdir()] == ["private"]


def test_a_link_that_stays_inside_is_followed(folder, root):
    (root / "manual").symlink_to("docs")
    assert folder.read_text("manual/a.txt") == "inside"


def test_a_link_swapped_in_after_the_check_is_refused(folder, root):
    parts = folder.resolve("docs/private.txt")
    (root / "docs").rename(root / "old")
    (root / "docs").symlink_to(root.parent / "outside")
    with pytest.raises(AccessError):
        folder.read_exact(parts)


def test_binary_large_and_special_files_are_refused(folder, root):
    write(root, {"image": b"\x89PNG\r\n\x1a\n\0\0", "large": b"x" * (MAX_BYTES + 1)})
    os.mkfifo(root / "pipe")
    for path, reason in {"image": "binary", "large": "limit", "pipe": "regular"}.items():
        with pytest.raises(AccessError, match=reason):
            folder.read_text(path)
    with pytest.raises(AccessError, match="limit"):
        folder.write("new", b"x" * (MAX_BYTES + 1))


def test_a_write_makes_folders_and_keeps_the_mode(folder, root):
    folder.write("bin/tool", "one\r\n")
    (root / "bin/tool").chmod(0o755)
    folder.write("bin/tool", "two\r\n")
    assert folder.read_bytes("bin/tool") == b"two\r\n"
    assert (root / "bin/tool").stat().st_mode & 0o777 == 0o755


def test_a_failed_write_leaves_the_old_file_and_no_litter(folder, root, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(AccessError, match="No space"):
        folder.write("docs/a.txt", "new")
    assert [p.read_text() for p in (root / "docs").iterdir()] == ["inside"]
