"""The encodings in which an import may read notes and rule files."""

from pathlib import Path

from anymo.config import load_settings
from anymo.safety.text import check_encodings


def extra_encodings_of(root: Path) -> tuple[str, ...]:
    """Return a project's `index.encodings`. Raises SettingsError if one cannot be detected."""
    encodings = load_settings(root).index.encodings
    check_encodings(encodings)
    return encodings


def encoding_notices(data: bytes, encoding: str) -> list[str]:
    """Warn of a file that was read in a code page. It does not say which, so that is a guess."""
    if data.isascii() or encoding.lower().startswith("utf"):
        return []
    return [f"it is read as {encoding}; if its letters look wrong, save it as UTF-8"]
