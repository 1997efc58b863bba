import apsw
import pytest

from anymo.storage.migrations import migrate


def test_each_step_commits_with_its_record_or_not_at_all():
    db = apsw.Connection(":memory:")
    steps = ["CREATE TABLE a (x)", "INSERT INTO a VALUES (1)", "INSERT INTO a VALUES (2); NONSENSE"]
    with pytest.raises(apsw.SQLError):
        migrate(db, 7, steps)
    assert (db.pragma("user_version"), db.execute("SELECT x FROM a").get) == (2, 1)
    steps[2] = "INSERT INTO a VALUES (2)"
    migrate(db, 7, steps)
    migrate(db, 7, steps)
    assert db.execute("SELECT x FROM a").get == [1, 2]
    assert db.execute("SELECT version FROM migrations").get == [1, 2, 3]
