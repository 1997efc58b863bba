"""The zip archive of XML parts that a Word, PowerPoint or Excel file is."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from anymo.search.sources.formats.kinds import ENCRYPTED, SkippedError

_MOST_EXPANDED_BYTES = 1 << 30
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")


def check_archive(data: bytes) -> None:
    """Raise SkippedError if an Office file is encrypted, or says that it expands too far."""
    if data.startswith(_COMPOUND_FILE):
        if _ENCRYPTED_STREAM in data:
            raise SkippedError(ENCRYPTED)
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > _MOST_EXPANDED_BYTES:
            raise SkippedError("expands to over 1 GB")


class OfficeArchive:
    """Finds an Office file's parts by the links between them."""

    def __init__(self, data: bytes) -> None:
        check_archive(data)
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        # Office ignores case in a part's name, and some programs write Windows' separator.
        names = self._archive.namelist()
        self._names = {name.lower().replace("\\", "/"): name for name in names}

    def main_part(self) -> str:
        """Return the name of the part that holds the document or the presentation."""
        return next(iter(self.links("", "officeDocument").values()))

    def xml(self, part: str) -> Element:
        """Parse a part. Tags lose their namespaces, which differ between Office's two dialects."""
        root = fromstring(self._archive.read(self._names[part]))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    def links(self, part: str, kind: str) -> dict[str, str]:
        """Return the parts of one kind, such as `header`, that a part links to, by link id."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self._names:
            return {}
        found = {}
        for link in self.xml(listing):
            path = posixpath.join("/", folder, unquote(link.get("Target", "")))
            target = posixpath.normpath(path).lstrip("/").lower()
            if link.get("Type", "").endswith(f"/{kind}") and target in self._names:
                found[link.get("Id", "")] = target
        return found

    def linked_xml(self, part: str, *kinds: str) -> Iterator[Element]:
        """Parse each part of these kinds that a part links to."""
        for kind in kinds:
            yield from map(self.xml, self.links(part, kind).values())


def attribute(element: Element | None, name: str) -> str | None:
    """Return the attribute that has this name in some namespace."""
    attributes = element.items() if element is not None else ()
    return next((value for key, value in attributes if key.endswith(f"}}{name}")), None)
