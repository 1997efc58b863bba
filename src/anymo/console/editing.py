"""Turns an editor's form into an edit of memory, and content into that form's fields."""

from anymo.console.request import PageRequest
from anymo.memory.edits import Edit
from anymo.memory.items import Content


def edit_in(request: PageRequest, prefix: str = "") -> Edit:
    """Read the fields whose names start with `prefix`.

    An empty field looks like a missing one. So a form sets `whole` to say that it has them all,
    and any other form changes only the value.
    """

    def text(name: str) -> str:
        return request.get(prefix + name)

    def lines(name: str) -> tuple[str, ...]:
        return tuple(line.strip() for line in text(name).split("\n") if line.strip())

    if not text("whole"):
        return Edit(value=text("value").rstrip())
    return Edit(
        value=text("value").rstrip(),
        title=text("title").strip(),
        description=text("description").strip(),
        always=bool(text("always")),
        paths=lines("paths"),
        commands=lines("commands"),
        when=lines("when"),
        store=text("store") or None,
    )


def fields_of(content: Content) -> dict[str, str | bool]:
    """Return what an editor shows of content, by the names of its fields."""
    return {
        "value": content.value or "",
        "title": "" if content.title == content.key else content.title,
        "description": content.description,
        "always": content.always,
        "paths": "\n".join(content.paths),
        "commands": "\n".join(content.commands),
        "when": "\n".join(content.when),
    }


def dropped_labels(edit: Edit, saved: Content) -> str:
    """Say whether saving dropped the title or the description, since it repeated the old value.

    Each sentence starts with a space, to follow another.
    """
    shown = fields_of(saved)
    names = [name for name in ("title", "description") if not shown[name]]
    return "".join(
        f" Its {name} repeated the old value, and was dropped."
        for name in names
        if getattr(edit, name) not in (None, "", saved.key)
    )
