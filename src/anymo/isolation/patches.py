"""What a worker wants changed, and what the workspace holds in that place."""

import os
from typing import Self

import msgspec


class Patch(msgspec.Struct, frozen=True):
    """One worker's change to one file: its new content, and what the worker started from."""

    path: str
    content: bytes | None  # None deletes the file.
    base: bytes | None  # What the worker started from. None for a new file.
    is_base_lost: bool = False  # The file changed before its old content was read.
    is_binary: bool = False
    is_artifact: bool = False  # The worker can read it back, but it is never merged.
    is_executable: bool | None = None  # None leaves the mode alone.

    def encode(self) -> bytes:
        """Pack the fields into a list, in their order. A new field must go last."""
        path, *rest = msgspec.structs.astuple(self)
        return msgspec.msgpack.encode([os.fsencode(path), *rest])  # A name need not be UTF-8.

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Unpack what `encode` wrote, passing over fields that a newer Anymo added at the end."""
        path, *rest = msgspec.msgpack.decode(data)[: len(cls.__struct_fields__)]
        return cls(os.fsdecode(path), *rest)

    @property
    def action(self) -> str:
        """What the patch does to its file: "create", "overwrite" or "delete"."""
        if self.content is None:
            return "delete"
        return "create" if self.base is None and not self.is_base_lost else "overwrite"


class Found(msgspec.Struct, frozen=True):
    """What the workspace holds at one path now. `content` is None if no file can be read."""

    content: bytes | None = None
    mode: int | None = None
    refusal: str = ""  # Why nothing can be written there.
    file_above: str = ""  # A file where the path needs a folder.
    twin: str = ""  # A name on the way that differs only in case.
    aliases: tuple[str, ...] = ()  # Its other paths, through links where tools look for settings.


class Change(msgspec.Struct, frozen=True):
    """One write of a merge. None stands for no file."""

    path: str
    before: bytes | None
    after: bytes | None
    old_mode: int | None = None
    is_executable: bool | None = None
