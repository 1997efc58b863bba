"""A rule as the content of an item: its key, its type and its triggers."""

import re

from anymo.memory.items import DEFAULT_NAMESPACE, Content, checked
from anymo.memory.keys import key_from
from anymo.memory.rule_files.formats import Format
from anymo.memory.rule_files.scopes import Scope
from anymo.memory.rule_files.splitting import Rule
from anymo.memory.rule_files.wording import gives_an_order
from anymo.memory.triggers.cues import RULE_FILE_FIELD
from anymo.safety.redact import redact
from anymo.safety.text import abridged

_WORDS_OF_A_HEADING = 2
_WORDS_OF_A_RULE = 4
_LONGEST_TITLE = 600
_NAMES_A_COMMAND = re.compile(r"`[\w./-]+ [^`\n]+`|```(?:sh|bash|shell|console|zsh)\b")


def content_of(
    rule: Rule, *, source: str, format: Format, scope: Scope, title: str, is_english: bool
) -> Content:
    """Return checked content, or raise InputError. The key may be that of another rule."""
    heading = rule.headings[-1] if rule.headings else ""
    names = [scope.label, title, *rule.headings]
    content = Content(
        # Local rules stay out of git, and so must stay out of what is shared or exported.
        namespace="user" if format is Format.CLAUDE_LOCAL else DEFAULT_NAMESPACE,
        key=_key(heading, rule.body),
        value=rule.text,
        type=_type_of(rule, format, scope, is_english=is_english),
        title=abridged(redact(" > ".join(dict.fromkeys(filter(None, names)))), _LONGEST_TITLE),
        frontmatter=f'{RULE_FILE_FIELD}: "{source}"',
        always=scope.always,
        paths=scope.paths,
        commands=scope.commands,
        when=scope.when,
    )
    return checked(content)


def _type_of(rule: Rule, format: Format, scope: Scope, *, is_english: bool) -> str:
    """Orders get the type `feedback`, which goes first when not all memory fits at the start."""
    if scope.is_on_request and not scope.when:
        return "reference"
    if gives_an_order(f"{rule.lead_in}\n{rule.body}"):
        return "feedback"
    if format is Format.MEMORY:
        return "project"
    may_be_an_order = not is_english or gives_an_order(" ".join(rule.headings[-1:]))
    return "feedback" if may_be_an_order or _NAMES_A_COMMAND.search(rule.body) else "project"


def _key(heading: str, body: str) -> str:
    parts = (key_from(heading, _WORDS_OF_A_HEADING), key_from(body, _WORDS_OF_A_RULE) or "rule")
    return "/".join(filter(None, parts))
