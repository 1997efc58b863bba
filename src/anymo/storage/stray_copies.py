"""Recognises, by name alone, the copies that sync tools leave beside a file after a conflict."""

import re

CONFLICT_COPY = "it is a sync tool's conflict copy; import it by its name if you want it"
# Each form needs a date or a whole phrase, so that "Git (conflict resolution).md" is no copy.
_CONFLICT_MARK = r"""(?x)
    \.sync-conflict-\d{8}-\d{6}                                 # Syncthing
  | \( [^()/]* (?i: conflicted\ copy | case\ conflict           # Dropbox, Nextcloud, Obsidian
      | selective\ sync\ conflict | in\ konflikt\ stehende\ kopie | copie\ en\ conflit
      | copia\ (?:en\ conflicto|conflictiva|in\ conflitto) | cópia\ em\ conflito
      | конфликтующая\ копия | 競合コピー | 冲突副本 | 충돌\ 사본 ) [^()/]* \)
  | _conflict-(?:[^/]*-)?\d{8}-\d{6}                            # Older Nextcloud and ownCloud
  | \( (?:SF)?Conflict[ _] [^/]* \d{4}(?:-\d\d){5} \)           # Seafile, FileCloud
  | _[A-Z][a-z]{2}-\d\d-\d{4,6}-\d{4}_[A-Za-z]*Conflict         # Synology Drive
  | \ \[(?:Conflict|conflicted)(?:\ \d+)?\] (?:\.\w+)? (?:/|$)  # Google Drive, pCloud
  | [^/]-(?:DESKTOP-[A-Z0-9]{7}|LAPTOP-[A-Z0-9]{8})             # OneDrive adds the computer's name:
    (?:-\d+)? (?:\.\w+)? (?:/|$)                                # these are the ones Windows gives.
"""


def is_conflict_copy(path: str) -> bool:
    """Return whether a sync tool named this file, or a folder above it, as a conflict's loser.

    The path is a file's name, or relative with `/` between its parts.
    """
    return re.search(_CONFLICT_MARK, path) is not None
