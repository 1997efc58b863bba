"""Brings a database that holds user data up to the current format."""

from collections.abc import Sequence

import apsw

from anymo.storage.sqlite import schema_version, transaction


def migrate(db: apsw.Connection, application_id: int, steps: Sequence[str]) -> None:
    """Run the SQL scripts that the database has not had yet. Script N makes format N.

    Each commits together with its record, so a failure leaves the database in a whole format.
    """
    while schema_version(db, application_id, len(steps)) < len(steps):
        with transaction(db):
            done = schema_version(db, application_id, len(steps))
            if done == len(steps):
                return  # Another process got here first.
            db.execute(steps[done]).fetchall()
            db.execute(
                f"""PRAGMA application_id = {application_id}; PRAGMA user_version = {done + 1};
                CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY, applied TEXT);
                INSERT INTO migrations VALUES ({done + 1}, datetime())"""
            )
