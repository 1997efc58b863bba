"""Reads rule files, and the files that they import, without leaving the project."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anymo.errors import AccessError, InputError
from anymo.memory.import_encodings import encoding_notices
from anymo.memory.items import MAX_VALUE_BYTES, Content
from anymo.memory.rule_files import contents, prose, scopes, splitting, wording
from anymo.memory.rule_files.formats import MARKDOWN_ENDINGS, Format, RuleFile, rule_file_at
from anymo.memory.rule_files.scopes import Scope
from anymo.memory.rule_files.splitting import Rule
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import redact
from anymo.safety.text import decode_with_encoding, with_unix_newlines

MAX_FILE_BYTES = MAX_VALUE_BYTES // 2
MOST_LINES = 10_000
MOST_RULES_IN_A_FILE = 2000
MOST_FILES = 1000
DEEPEST_IMPORT = 5
# Text that was pasted from a page has no-break spaces, which markdown takes for letters.
_SPACE_AFTER_A_MARKER = r"(?m)^( *+(?:[-*+]|#++|\d++[.)]))\xa0"
_LONGEST_PATH = 1000


class FileRule(msgspec.Struct, frozen=True, kw_only=True):
    """A rule as a file has it now. Its texts are redacted."""

    content: Content
    source: str
    line: int
    context: str
    body: str
    is_on_request: bool
    is_local: bool

    @property
    def place(self) -> str:
        """Its file and line."""
        return f"{self.source}:{self.line}"


class Reading(msgspec.Struct):
    """What was found in some rule files.

    Attributes:
        rules: In the order in which they were read.
        sources: The names of the files that were read whole.
        paths: Every path that was tried, links and their targets too.
        skipped: What was passed over, each with the reason.
        notices: Sentences about what was not read as it was written.
    """

    rules: list[FileRule] = []
    sources: list[str] = []
    paths: set[Path] = set()
    skipped: dict[str, str] = {}
    notices: list[str] = []


def read(
    files: Iterable[RuleFile],
    *,
    root: Path,
    boundary: Path,
    deepest: int = DEEPEST_IMPORT,
    extra_encodings: Sequence[str] = (),
) -> Reading:
    """Read rule files, and the files that they import.

    Args:
        files: The rule files.
        root: The workspace's root, from which files are named.
        boundary: The folder that no link or import may leave.
        deepest: How many imports in a row are followed.
        extra_encodings: Those to consider beside UTF-8, UTF-16 and Windows-1252.
    """
    reader = _Reader(root=root, boundary=boundary, deepest=deepest, extra_encodings=extra_encodings)
    for file in files:
        reader.add(file, importers=())
    return reader.reading


def source_name(path: Path, root: Path) -> str:
    """Return a file's name as its rules keep it: from the root, or else from `~`, or whole."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if path.is_relative_to(root):
        path = path.relative_to(root)
    elif path.is_relative_to(home):
        path = "~" / path.relative_to(home)
    return redact(re.sub(r'["\\\x00-\x1f\ud800-\udfff]', "?", path.as_posix()))


class _Reader:
    def __init__(
        self, *, root: Path, boundary: Path, deepest: int, extra_encodings: Sequence[str]
    ) -> None:
        self.reading = Reading()
        self._root = root
        self._boundary = boundary
        self._contained = ContainedFolder(boundary, max_bytes=MAX_FILE_BYTES)
        self._deepest = deepest
        self._extra_encodings = extra_encodings
        self._done: set[tuple[Path, str]] = set()  # Each file, with the folder that it is for.

    def add(self, file: RuleFile, importers: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(file.path))
        self.reading.paths |= {file.path, real}
        if (real, self._folder_of(file)) in self._done:
            return
        try:
            text = self._text_of(real)
            self._done.add((real, self._folder_of(file)))
            body = self._add_rules(file, source_name(real, self._root), text)
        except (AccessError, InputError) as error:
            self.reading.skipped[source_name(file.path, self._root)] = str(error)
            return
        if file.format.has_imports and self._deepest:
            for written in prose.imports_in(body):
                self._follow(written, file, (*importers, real))

    def _folder_of(self, file: RuleFile) -> str:
        if file.format is Format.MEMORY or self._boundary not in file.folder.parents:
            return ""
        return file.folder.relative_to(self._boundary).as_posix()

    def _text_of(self, real: Path) -> str:
        if not real.is_relative_to(self._boundary):
            raise InputError("it is a link that leaves the project")
        if len(self._done) >= MOST_FILES:
            raise InputError(f"the limit of {MOST_FILES:,} rule files was reached")
        if str(real).encode("utf-8", "ignore").decode() != str(real):
            raise InputError("its name is not UTF-8")
        parts = real.relative_to(self._boundary).parts
        data = self._contained.read_exact(parts or (".",))
        if not data:
            return ""
        text, encoding = decode_with_encoding(data, self._extra_encodings)
        if text is None:
            raise InputError("it is not text")
        for notice in encoding_notices(data, encoding):
            self.reading.notices.append(f"{source_name(real, self._root)}: {notice}")
        text = unicodedata.normalize("NFC", with_unix_newlines(text))
        text = text.replace("\n\ufeff", "\n")  # Files that are joined keep their byte order marks.
        if text.count("\n") > MOST_LINES:
            raise InputError(f"it has more than the limit of {MOST_LINES:,} lines")
        return re.sub(_SPACE_AFTER_A_MARKER, r"\1 ", text)

    def _add_rules(self, file: RuleFile, source: str, text: str) -> str:
        """Returns the text that the rules are from."""
        fields, written, notices = scopes.fields_and_body(text)
        scope, more_notices = scopes.scope_of(
            fields, self._folder_of(file), applies_unasked=file.format.applies_unasked
        )
        body = prose.without_comments(written)
        rules = _rules_in(body, file, source, scope)
        self.reading.rules += rules
        self.reading.sources.append(source)
        self.reading.notices += [f"{source}: {notice}" for notice in notices + more_notices]
        if file.format is Format.MEMORY and not rules:
            self.reading.skipped[source] = "it is an index of other notes"
        return body

    def _follow(self, written: str, importer: RuleFile, importers: tuple[Path, ...]) -> None:
        if len(written) > _LONGEST_PATH:
            return
        path = Path(os.path.normpath(importers[-1].parent / os.path.expanduser(written)))
        is_text = written.lower().endswith((*MARKDOWN_ENDINGS, ".txt"))
        if not (is_text or written.startswith(("~/", "./", "../")) or os.path.isfile(path)):
            return  # It names a package or a person.
        self.reading.paths.add(path)
        reason = self._reason_not_to_follow(path, importers, is_text=is_text)
        if reason:
            name = f"@{redact(written)} in {source_name(importers[-1], self._root)}"
            self.reading.skipped[name] = reason
            return
        own = rule_file_at(path)
        has_its_own_folder = own and self._folder_of(own)
        folder = own.folder if own and has_its_own_folder else importer.folder
        self.add(RuleFile(path, _format_of_an_import(own, importer), folder), importers)

    def _reason_not_to_follow(
        self, path: Path, importers: tuple[Path, ...], *, is_text: bool
    ) -> str:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._boundary):
            return "it leaves the project"
        if real in importers:
            return "it makes a loop of imports"
        if not os.path.lexists(real):
            return "there is no such file"
        if not is_text:
            return "it is not markdown"
        if len(importers) > self._deepest:
            return f"it is past the limit of {self._deepest} imports in a row"
        return ""


def _format_of_an_import(own: RuleFile | None, importer: RuleFile) -> Format:
    """A file reads the same whether it is found or imported, but what is local stays so."""
    if own:
        return own.format
    return importer.format if importer.format is Format.CLAUDE_LOCAL else Format.CLAUDE_RULE


def _rules_in(text: str, file: RuleFile, source: str, scope: Scope) -> list[FileRule]:
    document = splitting.split(text, without_index_lines=file.format is Format.MEMORY)
    if len(document.rules) > MOST_RULES_IN_A_FILE:
        raise InputError(f"it has more than the limit of {MOST_RULES_IN_A_FILE:,} rules")
    is_english = wording.is_english(text)
    rules = []
    for whole in document.rules:
        rule = whole if file.format.has_one_topic else _without_the_title(whole, document.title)
        content = contents.content_of(
            rule,
            source=source,
            format=file.format,
            scope=scope,
            title=document.title,
            is_english=is_english,
        )
        rules.append(
            FileRule(
                content=content,
                source=source,
                line=rule.line,
                context=redact(rule.context),
                body=redact(rule.body),
                is_on_request=scope.is_on_request,
                is_local=file.format is Format.CLAUDE_LOCAL,
            )
        )
    return rules


def _without_the_title(rule: Rule, title: str) -> Rule:
    """The project's or the file's name would only lengthen each rule. Items' titles keep it."""
    names_a_file = title.lower().endswith(MARKDOWN_ENDINGS)
    is_a_part_of_the_rule = wording.is_standing(title) or wording.names_what_is_wrong(title)
    is_needless = names_a_file or (len(rule.headings) > 1 and not is_a_part_of_the_rule)
    if is_needless and rule.headings[:1] == (title,):
        return replace(rule, headings=rule.headings[1:])
    return rule
