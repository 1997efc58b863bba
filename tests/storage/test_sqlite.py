import pytest

from anymo.storage import sqlite


@pytest.mark.parametrize("name", ["plain", "a b", "50%25 #1?x=y", "größe"])
def test_a_database_is_read_whatever_its_folder_is_called(tmp_path, name):
    path = tmp_path / name / "a.db"
    path.parent.mkdir()
    sqlite.connect(path).execute("CREATE TABLE t AS SELECT 7")
    assert sqlite.value(sqlite.connect_to_read(path), "SELECT * FROM t") == 7
