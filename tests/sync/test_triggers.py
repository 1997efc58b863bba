from anymo import Workspace

TRIGGERS = {"always": True, "paths": ("db/**",), "commands": ("git push",), "when": ("testing",)}


def test_sync_carries_triggers_and_their_changes(ws, machine, sync):
    other = machine()
    ws.memory.save("k", "Migrations can be undone", **TRIGGERS)
    sync(ws)
    sync(other, ws)
    assert other.memory.get("k").triggers == TRIGGERS
    other.memory.save("k", "Migrations can be undone", always=False, when=[])
    sync(other, ws)
    assert ws.memory.get("k").triggers == {"paths": ("db/**",), "commands": ("git push",)}


def test_a_backup_carries_triggers(ws, tmp_path):
    ws.memory.save("k", "Migrations can be undone", **TRIGGERS)
    ws.backup(tmp_path / "copy")
    with Workspace.open(tmp_path / "copy") as copy:
        assert copy.memory.get("k").triggers == TRIGGERS
