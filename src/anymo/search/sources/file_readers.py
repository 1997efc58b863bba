"""Turns a file into a redacted document with its passages, or says why it is skipped."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from anymo.config import IndexSettings
from anymo.errors import AccessError
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import hide_home, mask_secrets
from anymo.safety.text import abridged, decode_text, with_unix_newlines
from anymo.search.documents import Document, Passage, content_hash, document_key, passages_of
from anymo.search.sources.formats import kinds
from anymo.search.sources.formats.kinds import SkippedError
from anymo.search.text.file_roles import role_of, scope_of

MAX_FILE_BYTES = 512 << 10
# A document with its passages, or the reason why the file is skipped.
Outcome = tuple[Document, list[Passage]] | str
Before = TypeVar("Before")
After = TypeVar("After")

_LONGEST_SECTION_NAME = 80
# Not worth opening.
_NEVER_TEXT = frozenset("class gif gz ico jpeg jpg mo png pyc ttf webp woff woff2 zip".split())
_CREDENTIAL_FILE = r"""(?ix) (?:^|/) (?:
    \.env (?!.*\.(?:example|sample|template|dist)$) (?:rc|[._-][^/]*)? | [^/]*\.env
  | [._]netrc | \.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|vault-token)
  | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | [^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)
  | [^/]*\.tfstate(?:\.backup)? | \.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|xml))?
  | client_secret[^/]*\.json | service[-_]account[^/]*\.json | \.docker/config\.json
  | \.kube/config | kubeconfig
  | login\ data[^/]* | web\ data | local\ state | cookies(?:\.(?:sqlite|binarycookies))?
  | logins(?:-backup)?\.json | key[34]\.db
)$"""


def is_credential_file(path: str) -> bool:
    """Return whether the path is one where keys or passwords are kept, such as `.env`."""
    return bool(re.search(_CREDENTIAL_FILE, path))


def read_files(root: Path, settings: IndexSettings, files: list[tuple[str, int]]) -> list[Outcome]:
    """Read text files, given as paths with modification times. It may run in a child process."""
    folder = ContainedFolder(root, max_bytes=MAX_FILE_BYTES)
    times = dict(files)
    skipped: dict[str, str] = {}

    def redact(path: str, text: str) -> tuple[Document, str]:
        return redacted_document(settings, path, times[path], text)

    # Each step has tables that fill the processor's cache. Taking all files through one step
    # before the next is faster than taking one file through all steps.
    contents = _each(lambda path, _: _read(folder, path), times, skipped)
    texts = _each(partial(_decode, settings), contents, skipped)
    documents = _each(redact, texts, skipped)
    indexed = {
        path: (document, passages_of(document, text))
        for path, (document, text) in documents.items()
    }
    return [indexed.get(path) or skipped[path] for path in times]


def redacted_document(
    settings: IndexSettings,
    path: str,
    modified: int,
    text: str,
    sections: Sequence[tuple[int, str]] = (),
) -> tuple[Document, str]:
    """Return a file's document and its redacted text, or raise SkippedError.

    `sections` has the first line and the name of each.
    """
    masked = mask_secrets(text)
    masked_sections = [(line, mask_secrets(name)) for line, name in sections]
    if settings.on_secret == "skip" and (masked != text or masked_sections != list(sections)):
        raise SkippedError("holds a secret")
    text = hide_home(masked)
    masked_path = mask_secrets(path)
    document = Document(
        key=document_key(path),
        scope=scope_of(path),
        title=masked_path.rpartition("/")[2],
        content_hash=content_hash(text),
        modified=modified,
        path=masked_path,
        role=role_of(path, text).value,
        sections=tuple(
            (line, abridged(hide_home(name), _LONGEST_SECTION_NAME))
            for line, name in masked_sections
        ),
    )
    return document, text


def _each(
    step: Callable[[str, Before], After], by_path: dict[str, Before], skipped: dict[str, str]
) -> dict[str, After]:
    """Take each file through one step. The reasons of those that drop out go into `skipped`."""
    results = {}
    for path, value in by_path.items():
        try:
            results[path] = step(path, value)
        except SkippedError as error:
            skipped[path] = str(error)
    return results


def _read(folder: ContainedFolder, path: str) -> bytes:
    if is_credential_file(path):
        raise SkippedError("credential file")
    if kinds.extension_of(path) in _NEVER_TEXT:
        raise SkippedError("binary")
    try:
        return folder.read_exact(path.split("/"))
    except AccessError:
        raise SkippedError("unreadable") from None


def _decode(settings: IndexSettings, path: str, data: bytes) -> str:
    text = decode_text(data, settings.encodings)
    if text is None:
        raise SkippedError("binary")
    if kinds.extension_of(path) in kinds.JSON:
        from anymo.search.sources.formats.json_escapes import unescaped

        text = unescaped(text)  # Before redaction, since an escape could hide a secret.
    return with_unix_newlines(text)
