"""Finds the words of an item that may name something in a project. It reads no file."""

import re
from collections.abc import Container, Iterator
from itertools import chain, islice

from anymo.memory.anchors import records
from anymo.memory.anchors.records import Anchor, Span, cited_text, scope_of
from anymo.memory.items import Content

# The readings of one word, the most exact first. The first that a project has is the anchor.
Mention = dict[Span, Anchor]

MOST_MENTIONS = 200
MOST_CHARACTERS = 20_000  # Of a value.
_LONGEST_NAME = 200
_EVERY_PLACE = ("scope", "root", "anywhere")

_ADDRESS = re.compile(r"://[^\s`)>]*")
_TOKEN = re.compile(r"(?:[\w./*@~+-]|\{[\w,.-]{1,80}\}|(?<=/)[\[(]+[\w.-]{1,80}[\])]+)+")
_PLAIN = re.compile(r"[A-Za-z][a-z]*[.-]?")
_BEFORE_A_NAME = re.compile(r"(?:\*\*(?=[\w.])|\*(?=[^\W_])|\.{1,2}/|[@/])*")
_IDENTIFIER = re.compile(r"(?<![\w-])[^\W\d]\w{2,}(?![\w-])")
_FILE_NAME = re.compile(r"[\w-]\.[A-Za-z]\w*$|^\.\w|^[A-Z][a-z]+file$")
_ENDINGS = frozenset(
    "c cc cfg cjs conf cpp cs css csv env go h hpp html ini java js json jsonc jsx kt lock md mdx "
    "mjs mk mod mts php proto py pyi rb rs rst scss sh sql svelte swift toml ts tsx txt vue xml "
    "yaml yml zig".split()
)
# In backticks these are branches, commands and keywords far more often than a project's own names.
_EVERYDAY = frozenset(
    "all any async await bool build check class const debug default dev develop else error "
    "false feat fix for format get import init int let lint list main master new next nil none "
    "null object print release return run self set start str string test this true type unknown "
    "use var void".split()
)

_SCRIPT = r"(?P<name>\w(?:[\w:./-]{0,80}\w)?)"
_SETTINGS = r"(?: +(?:-[\w=-]{1,40}|\w{1,40}=\S{0,80})){0,6}"
_ELSEWHERE = r"(?P<elsewhere> +(?:--filter|-F|-C|--dir|--cwd|--prefix|workspace)[ =]\S{1,80})?"
_RUNNERS = {
    records.PACKAGE_SCRIPT: re.compile(
        rf"\b(?:npm|pnpm|yarn|bun|deno|composer){_ELSEWHERE}{_SETTINGS}"
        rf"(?: +(?:run|run-script|task))?{_SETTINGS} +{_SCRIPT}"
    ),
    records.MAKE_TARGET: re.compile(rf"\bmake{_ELSEWHERE}{_SETTINGS} +{_SCRIPT}"),
    records.TASK: re.compile(rf"\b(?:just|task|rake|poe|(?:mise|pdm|pixi) +run) +{_SCRIPT}"),
}
_CALLED_A_SCRIPT = re.compile(
    rf"(?<![\w:./-]){_SCRIPT}(?:` |(?<=\w) )(?:script|target|task|recipe)\b"
)
_QUOTED_SCRIPT = re.compile(r"`(?P<name>\w{1,40}(?:[:-]\w{1,40}){1,6})`")


def mentions_in(item: Content) -> list[Mention]:
    """List what an item may cite, each thing once: its globs, and then the words of its text."""
    text = cited_text(item)
    scope = scope_of(item)
    found: dict[tuple[Anchor, ...], Mention] = {}
    for spans in _readings(item, text):
        usable = (span for span in spans if scope or span.place != "scope")
        mention = {span: span.anchor_in(text, scope) for span in usable}
        found.setdefault(tuple(mention.values()), mention)
    return list(islice(found.values(), MOST_MENTIONS))


def first_among(mention: Mention, existing: Container[Anchor]) -> Span | None:
    """Return the most exact reading of a mention that a project has."""
    return next((span for span, anchor in mention.items() if anchor in existing), None)


def _readings(item: Content, text: str) -> Iterator[list[Span]]:
    globs_start = len(text) - len("\n".join(item.paths))
    start = globs_start
    for glob in item.paths:
        yield [Span(records.GLOB, "root", start, start + len(glob))]
        start += len(glob) + 1
    prose = _ADDRESS.sub(lambda address: " " * len(address[0]), text[:globs_start])
    value_end = len(item.value or "")
    for start, end in ((0, min(value_end, MOST_CHARACTERS)), (value_end, len(prose))):
        end = min(end, start + MOST_CHARACTERS)
        yield from _scripts(prose, start, end)
        for token in _TOKEN.finditer(prose, start, end):
            yield from _names(prose, token)


def _scripts(text: str, start: int, end: int) -> Iterator[list[Span]]:
    for kind, runner in _RUNNERS.items():
        for command in runner.finditer(text, start, end):
            has_a_place = kind == records.PACKAGE_SCRIPT and not command["elsewhere"]
            places = _EVERY_PLACE if has_a_place else ("anywhere",)
            yield [Span(kind, place, *command.span("name")) for place in places]
    patterns = (_CALLED_A_SCRIPT, _QUOTED_SCRIPT)
    for named in chain.from_iterable(each.finditer(text, start, end) for each in patterns):
        yield [Span(kind, "anywhere", *named.span("name")) for kind in records.SCRIPT_KINDS]


def _names(text: str, token: re.Match[str]) -> Iterator[list[Span]]:
    before = text[max(token.start() - 2, 0) : token.start()]
    after = text[token.end() : token.end() + 2]
    is_quoted = before.endswith(("`", "::")) and after.startswith(("`", "(", "<", "::", "!"))
    is_code = is_quoted or after == "()"
    if len(token[0]) > _LONGEST_NAME or token[0].startswith(("~", "-")):
        return
    if _PLAIN.fullmatch(token[0]) and not (is_code or "file" in token[0]):
        return
    start, end = _trimmed(token)
    name = text[start:end]
    has_a_slash = "/" in token[0]
    if "*" in name or "{" in name:
        if re.search(r"\w.*[/.*]", name):  # `*.log` is a kind of file, and no part of a project.
            yield [Span(records.GLOB, place, start, end) for place in _EVERY_PLACE]
        return
    if name and (has_a_slash or _FILE_NAME.search(name)):
        spans = [Span(records.PATH, place, start, end) for place in _EVERY_PLACE]
        if has_a_slash or name.rpartition(".")[2] in _ENDINGS:
            yield spans
            return
        yield [*spans, Span(records.MODULE, "anywhere", start, end)]
    elif is_quoted and name and name not in _EVERYDAY:
        yield [Span(records.PATH, place, start, end) for place in ("scope", "root")]
    for word in _IDENTIFIER.finditer(text, start, end):
        kinds = _kinds_of(word[0], is_code=is_code)
        if kinds:
            yield [Span(kind, "anywhere", *word.span()) for kind in kinds]


def _trimmed(token: re.Match[str]) -> tuple[int, int]:
    """The part of a token that is a name, without emphasis, `./` or a full stop."""
    lead = _BEFORE_A_NAME.match(token[0])
    skipped = lead.end() if lead else 0
    name = token[0][skipped:].rstrip(".")
    is_emphasised = token[0].startswith("*") and skipped > 0
    if is_emphasised or (name.endswith("**") and not name.endswith("/**")):
        name = name.rstrip("*")
    start = token.start() + skipped
    return start, start + len(name.rstrip("./"))


def _kinds_of(word: str, *, is_code: bool) -> tuple[str, ...]:
    """A word that could be English, or a product's name, counts only if the project defines it."""
    has_parts = "_" in word.strip("_")
    has_humps = bool(re.search(r"[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}", word))
    if has_parts and word.isupper():
        return (records.WORD,)  # Such a variable is as often set outside the project as in it.
    if has_parts or (has_humps and (is_code or re.match(r"[a-z]{2,}[A-Z][a-z]", word))):
        return (records.DEFINITION, records.WORD)
    if has_humps or (is_code and word not in _EVERYDAY):
        return (records.DEFINITION,)
    return ()
