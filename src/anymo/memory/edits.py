"""What the owner typed over an item or a proposal."""

import msgspec
from msgspec.structs import replace

from anymo.memory.corrections import without_outdated_labels
from anymo.memory.items import TRIGGERS, Content, checked
from anymo.safety.threats import refuse_threats

_BESIDE_THE_VALUE = ("title", "description", *TRIGGERS)


class Edit(msgspec.Struct, frozen=True, kw_only=True):
    """A new value, and whatever else was given. A field that is None stays as it was."""

    value: str
    title: str | None = None
    description: str | None = None
    always: bool | None = None
    paths: tuple[str, ...] | None = None
    commands: tuple[str, ...] | None = None
    when: tuple[str, ...] | None = None
    store: str | None = None  # "project" or "personal".

    @classmethod
    def to(cls, content: Content) -> "Edit":
        """Return the edit that makes anything say the same as `content`."""
        fields = {name: getattr(content, name) for name in _BESIDE_THE_VALUE}
        return cls(value=content.value or "", **fields)

    def applied_to(self, old: Content) -> Content:
        """Return the result, checked and redacted, or raise InputError or ThreatError.

        A title or description that was left alone goes if it repeats what the value corrects.
        """
        changed = {
            name: getattr(self, name)
            for name in _BESIDE_THE_VALUE
            if getattr(self, name) not in (None, getattr(old, name))
        }
        value = checked(replace(old, value=self.value)).value
        kept = without_outdated_labels(old, value)
        new = checked(replace(kept, value=self.value, **changed))
        refuse_threats(new.text)
        return replace(new, title=new.title or new.key)
