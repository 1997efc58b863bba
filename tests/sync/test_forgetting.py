"""A forgotten run leaves the store, whichever copy of the workspace had put it there."""

import gzip
import shutil
from contextlib import ExitStack, suppress

import msgspec
import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from git_support import bytes_under
from support import run as anymo
from sync_support import files_of

from anymo import Workspace
from anymo.sync import pushing
from anymo.sync.audit import audit
from anymo.sync.format import blobs, heads


def say(run, text):
    return run.append("message", {"speaker": "user", "text": text})


@pytest.fixture
def restored(ws, tmp_path):
    """Puts the backup's .anymo/ in place of the workspace's, and opens it."""

    def restore():
        ws.close()
        # Kept, so that the new folder cannot get the same inode.
        (ws.root / ".anymo").rename(tmp_path / "replaced")
        shutil.copytree(tmp_path / "backup/.anymo", ws.root / ".anymo")
        return stack.enter_context(Workspace.open(ws.root))

    with ExitStack() as stack:
        yield restore


@pytest.fixture
def readable(store, operator):
    """What `audit` gives, and all that the activity key opens of any blob, in use or not."""

    def read(space):
        found = audit(space, str(store), operator)
        head = heads.unverified((store / "head").read_bytes())
        cipher = AESGCM(operator.audit_key(head.agent).activity)
        machines.update(found.checkpoints)
        bindings = [
            blobs.binding(head.agent, heads.ACTIVITY_SLOT, label, version).encode()
            for label in ("manifest", *(f"{name}.0" for name in machines))
            for version in range(1, head.sequence + 1)
        ]
        texts = [repr(found)]
        for blob in files_of(store / "blobs").values():
            for binding in bindings:
                with suppress(InvalidTag):
                    packed = cipher.decrypt(blob[:12], blob[12:], binding)
                    texts.append(gzip.decompress(packed).decode())
        assert len(texts) > 1
        return "\n".join(texts)

    machines = set()
    return read


@pytest.mark.parametrize("has_link", [False, True])
@pytest.mark.parametrize("reupload", [False, True])
def test_a_run_that_is_forgotten_after_a_restore(
    ws, sync, restored, readable, tmp_path, reupload, has_link
):
    secret = ws.runs.start("zebrabase")
    sync(ws)
    ws.backup(tmp_path / "backup")
    (tmp_path / "backup/.anymo/sync.json").unlink(missing_ok=True)
    if has_link:
        shutil.copy(ws.root / ".anymo/sync.json", tmp_path / "backup/.anymo")
    say(secret, "more of zebrabase, which the backup lacks")
    ws.runs.start("a later narwhal")
    sync(ws)
    assert "zebrabase" in readable(ws)
    again = restored()
    again.runs.forget(secret.id)
    sync(again, reupload=reupload)
    assert "zebrabase" not in readable(again) and "narwhal" in readable(again)
    assert not sync(again).uploaded_bytes


@pytest.mark.parametrize("reupload", [False, True])
def test_a_restore_does_not_bring_a_forgotten_run_back(
    ws, sync, restored, readable, tmp_path, reupload
):
    secret = ws.runs.start("zebrabase")
    ws.backup(tmp_path / "backup")
    ws.runs.forget(secret.id)
    sync(ws)
    again = restored()
    say(again.runs.get(secret.id), "a later narwhal")
    sync(again, reupload=reupload)
    assert "zebrabase" not in readable(again) and "narwhal" in readable(again)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_run_that_began_after_the_backup(ws, sync, readable, operator, tmp_path, is_lost):
    sync(ws)
    ws.backup(tmp_path / "backup")
    secret = ws.runs.start("zebrabase")
    ws.runs.start("a narwhal")
    sync(ws)
    ws.close()
    if is_lost:
        (ws.root / ".anymo").rename(tmp_path / "lost")
    here = {"cwd": ws.root, "env": {"ANYMO_OPERATOR_KEY": operator.secret_key}, "input": ""}
    assert anymo("restore", "--backup", tmp_path / "backup", "--yes", **here).returncode == 0
    assert "Not confirmed" in anymo("sync", "--forget", secret.id[:8], **here).stderr
    assert "has no run" in anymo("sync", "--forget", "nothing", "--yes", **here).stderr
    done = anymo("sync", "--forget", secret.id[:8], "--yes", **here)
    assert done.returncode == 0, done.stderr
    assert b"zebrabase" not in bytes_under(ws.root)
    with Workspace.open(ws.root) as again:
        assert "zebrabase" not in readable(again)
        assert "narwhal" in readable(again) or not is_lost
        assert not sync(again).uploaded_bytes


def test_one_event_leaves_a_copys_activity_too(ws, sync, readable):
    run = ws.runs.start("a narwhal")
    event = say(run, "zebrabase")
    with Workspace.open(shutil.copytree(ws.root, ws.root.with_name("copy"))) as copy:
        sync(ws, copy)
        ws.runs.forget(run.id, [event.seq])
        sync(ws)
        assert "zebrabase" not in readable(ws) and "narwhal" in readable(ws)
        assert not any(sync(space).uploaded_bytes for space in (copy, ws))
        copy.runs.start("more work")
        sync(copy)
        assert "zebrabase" not in readable(copy)


def test_blobs_that_only_the_replaced_link_knew_of_go_too(
    ws, sync, store, restored, readable, tmp_path
):
    sync(ws)
    ws.backup(tmp_path / "backup")
    secret = ws.runs.start("zebrabase")
    sync(ws)
    before = files_of(store / "blobs")
    ws.runs.forget(secret.id)
    sync(ws)
    for path, data in before.items():  # As if deleting them had failed.
        path.write_bytes(data)
    assert "zebrabase" in readable(ws)
    again = restored()
    again.runs.start("more work")
    sync(again)
    assert "zebrabase" not in readable(again)


def test_what_an_older_anymo_puts_back_leaves_at_the_next_sync(ws, sync, readable, monkeypatch):
    run = ws.runs.start("zebrabase")
    with Workspace.open(shutil.copytree(ws.root, ws.root.with_name("copy"))) as copy:
        ws.runs.forget(run.id)
        sync(ws)
        draft_activity = pushing.draft_activity

        def without_the_new_fields(remote, *arguments, **keywords):
            known = remote.manifests[heads.ACTIVITY_SLOT]
            older = msgspec.structs.replace(known, erasures=[], erasures_until={})
            remote.manifests[heads.ACTIVITY_SLOT] = older
            return draft_activity(remote, *arguments, **keywords)

        with monkeypatch.context() as patch:
            patch.setattr(pushing, "draft_activity", without_the_new_fields)
            sync(copy)
        assert "zebrabase" in readable(ws)
        sync(ws)
        assert "zebrabase" not in readable(ws)
