"""Splits markdown into rules that stand alone. Every function here is pure."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from anymo.memory.rule_files.blocks import LISTS, Block, blocks_of
from anymo.memory.rule_files.wording import gives_an_order, is_standing, refers_back

_LONGEST_CONTEXT = 300  # A longer heading or lead-in is not repeated for each rule.
_LONGEST_PROCEDURE = 2000
_WORDS_IN_A_FRAGMENT = 3
_WORDS_ON_A_TERM = 12
_SHORTER_THAN_WRAPPED = 50
_BULLET_SIGNS = "•◦▪‣●"
_TAG_LEVEL = 0
_DEEPEST_TAGS = 6
_STRUCTURE = ("heading", "opening_tag", "closing_tag")
_WITHOUT_SPACES = "[\u0e00-\u0e7f\u3040-\u9fff]"  # Thai, Japanese and Chinese.
_BOLD = re.compile(r"(\*\*|__)[^*\n]+\1")
_TERM = re.compile(r"\*{0,2}`[^`\s]+`\*{0,2}(?::| [-–—] )")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?][*_)\"]{0,3}\s+(?![a-z\s])")
_NAMES_RULES = re.compile(
    r"(?i)\b(?:rules?|principles|guidelines|conventions|practices|standards|constraints|notes"
    r"|gotchas|pitfalls|mistakes|reminders|tips|preferences|invariants|requirements|style)\b"
)
_NAMES_A_WHOLE = re.compile(
    r"(?i)\b(?:in (?:this |that |exact |the following )*order|steps|(?:one|any|all) of|either)\b"
)
_POINTS_AHEAD = re.compile(r"(?i)\b(?:following|follows|below|these)\b")
_STARTS_A_BLOCK = re.compile(r"```|~~~|\||>|[-*+] |\d+[.)] |\s")
_ONLY_IMPORTS = re.compile(r"(?:\s*+@(?:\\ |\S)++)+")
_INDEX_LINE = re.compile(
    r"[*_`]{0,2}(?:\[[^\n]{1,300}?\]\((?![a-z]+:)[^()\n]{1,500}\.md(?:#[^()\n]*+)?\)"
    r"|\[\[[^\]\n]{1,300}\]\]|[a-z0-9_./-]{1,300}\.md[*_`]{0,2}(?:$|:| [-–—] ))"
)


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    """One rule, with what it needs to be understood.

    Attributes:
        headings: Those above it, the outermost first.
        lead_in: What introduces the list that it is in.
        body: Its own text, with its code blocks and tables.
        line: Where that starts.
    """

    headings: tuple[str, ...] = ()
    lead_in: str = ""
    body: str
    line: int

    @property
    def context(self) -> str:
        """Its headings and its lead-in, on one line."""
        return " ".join(filter(None, [_with_a_colon(" > ".join(self.headings)), self.lead_in]))

    @property
    def text(self) -> str:
        """All of it."""
        gap = "\n" if _STARTS_A_BLOCK.match(self.body) else " "
        return f"{self.context}{gap}{self.body}" if self.context else self.body


class Document(msgspec.Struct, frozen=True):
    """A text's rules. It has a title if it starts with its only heading of the first level."""

    title: str
    rules: list[Rule]


def split(text: str, *, without_index_lines: bool = False) -> Document:
    """Split a text with Unix line endings. An index line is a link to another note."""
    blocks = [_as_text_if_long(block) for block in blocks_of(text) if block.kind != "hr"]
    firsts = [block for block in blocks if block.kind == "heading" and block.level == 1]
    title = firsts[0].text if len(firsts) == 1 and firsts[0] is blocks[0] else ""
    rules = []
    for headings, section in _sections(blocks):
        is_only_a_name = section[0].text == title and not is_standing(title)
        if section[0].kind == "heading" and (without_index_lines or is_only_a_name):
            continue
        if without_index_lines:
            section = _without_index_lines(section)
        rules += _Section(headings).rules_of(section)
    return Document(title, [rule for rule in rules if _says_something(rule.body)])


def _as_text_if_long(block: Block) -> Block:
    is_long = block.kind in _STRUCTURE and len(block.text) > _LONGEST_CONTEXT
    return replace(block, kind="paragraph") if is_long else block


def _says_something(text: str) -> bool:
    return re.search(r"\w", text) is not None and not _ONLY_IMPORTS.fullmatch(text)


def _sections(blocks: list[Block]) -> Iterator[tuple[tuple[str, ...], list[Block]]]:
    """Each run of blocks with the headings above it. A heading with nothing below is a run."""
    above: list[Block] = []
    run: list[Block] = []
    for block, following in pairwise([*blocks, Block("heading", "", 0, level=1)]):
        if block.kind in _STRUCTURE:
            above = _headings_after(block, above)
        else:
            run.append(block)
        is_bare = block.kind == following.kind == "heading" and following.level <= block.level
        if is_bare:
            yield _texts_of(above[:-1]), [block]
        elif run and following.kind in _STRUCTURE:
            yield _texts_of(above), run
            run = []


def _headings_after(block: Block, above: list[Block]) -> list[Block]:
    tags = [n for n, each in enumerate(above) if each.level == _TAG_LEVEL]
    if block.kind == "closing_tag":
        return above[: tags[-1]] if tags else above
    if block.kind == "opening_tag":
        return [*above, block] if len(tags) < _DEEPEST_TAGS else [*above[: tags[-1]], block]
    return [*(each for each in above if each.level < block.level), block]


def _texts_of(headings: list[Block]) -> tuple[str, ...]:
    """A section's number is left out, since it changes when sections move."""
    texts = (re.sub(r"^\d+(?:\.\d+)*[.)] +", "", each.text).rstrip(":") for each in headings)
    return tuple(filter(None, texts))


def _without_index_lines(blocks: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in blocks:
        items = tuple(item for item in block.children if not _INDEX_LINE.match(item.text))
        if items != block.children:
            block = replace(block, text="\n".join(f"- {item.text}" for item in items))
            block = replace(block, children=items)
        elif block.kind == "paragraph":
            lines = [line for line in block.text.split("\n") if not _INDEX_LINE.match(line)]
            block = replace(block, text="\n".join(lines))
        if block.text:
            kept.append(block)
        elif kept and _leads_in(kept[-1].text):
            kept.pop()
    return kept


class _Section:
    """Gathers the rules below one heading."""

    def __init__(self, headings: tuple[str, ...]) -> None:
        self._headings = headings
        self._rules: list[Rule] = []
        self._parts: list[list[str]] = []  # The pieces of each rule's body.
        self._last = Block("", "", 0)
        self._follows_an_item = False

    def rules_of(self, blocks: Sequence[Block]) -> list[Rule]:
        for block in blocks:
            if block.kind in LISTS:
                self._add_list(block)
            elif block.kind in ("paragraph", "heading"):
                self._add_paragraph(block)
            elif block.kind == "blockquote" and not self._is_led_in:
                self._begin(block.text, block.line)
            else:
                self._go_on(block)
            self._last = block
        pairs = zip(self._rules, self._parts, strict=True)
        return [replace(rule, body="\n\n".join(parts)) for rule, parts in pairs]

    @property
    def _is_led_in(self) -> bool:
        return self._last.kind == "paragraph" and _leads_in(self._parts[-1][-1])

    def _begin(self, text: str, line: int, lead_in: str = "", *, is_an_item: bool = False) -> None:
        self._rules.append(Rule(headings=self._headings, lead_in=lead_in, body="", line=line))
        self._parts.append([text])
        self._follows_an_item = is_an_item

    def _go_on(self, block: Block) -> None:
        if self._parts:
            self._parts[-1].append(block.text)
        else:
            self._begin(block.text, block.line)

    def _add_paragraph(self, block: Block) -> None:
        lines = _separate_lines(block.text)
        goes_on = refers_back(block.text) and not self._follows_an_item
        if self._is_led_in or goes_on:
            self._go_on(block)
            return
        lead_in = ""
        for number, line in enumerate(lines):
            if number < len(lines) - 1 and _leads_in(line) and len(line) <= _LONGEST_CONTEXT:
                if number and _leads_in(lines[number - 1]):
                    self._begin(lead_in, block.line + number - 1)
                lead_in = line
            elif number and _goes_on(line) and not _leads_in(lines[number - 1]):
                self._parts[-1][-1] += f"\n{line}"
            else:
                self._begin(line, block.line + number, lead_in)

    def _add_list(self, block: Block) -> None:
        paragraph = self._parts[-1][-1] if self._last.kind == "paragraph" else ""
        before, lead_in = _last_sentence(paragraph) if _leads_to_a_list(paragraph) else ("", "")
        if self._follows_an_item and not lead_in and self._last.kind != "paragraph":
            self._add_items(block, self._rules[-1].lead_in)  # Code has interrupted the list.
            return
        topic = f"{' '.join(self._headings[-1:])} {lead_in}"
        if len(lead_in) > _LONGEST_CONTEXT or _is_one_rule(block, lead_in, topic):
            if lead_in:
                self._go_on(block)
            else:
                self._begin(block.text, block.line)
            return
        if lead_in:
            lead_in = self._taken_from_the_last_rule(before, lead_in)
        self._add_items(block, lead_in, has_steps=_is_a_procedure(block, topic))

    def _taken_from_the_last_rule(self, before: str, lead_in: str) -> str:
        """The rest of its paragraph stays a rule, unless the lead-in makes no sense without it."""
        whole = self._parts[-1].pop()
        if refers_back(lead_in) and len(whole) <= _LONGEST_CONTEXT:
            lead_in = whole
        elif before:
            self._parts[-1].append(before)
        rest = self._parts[-1]
        if len(rest) == 1 and _leads_in(rest[0]) and len(rest[0]) <= _LONGEST_CONTEXT:
            lead_in = f"{_with_a_colon(rest.pop())} {lead_in}"
        if not rest:
            self._parts.pop()
            lead_in = f"{self._rules.pop().lead_in} {lead_in}"
        return _with_a_colon(" ".join(lead_in.split()))

    def _add_items(self, block: Block, lead_in: str, *, has_steps: bool = False) -> None:
        for number, item in enumerate(block.children, 1):
            label = _label_of_a_group(item)
            if label and len(lead_in + label) <= _LONGEST_CONTEXT and not has_steps:
                self._add_items(item.children[1], f"{lead_in} {_with_a_colon(label)}".lstrip())
            else:
                step = f"({number} of {len(block.children)}) " if has_steps else ""
                self._begin(step + item.text, item.line, lead_in, is_an_item=True)


def _separate_lines(paragraph: str) -> list[str]:
    """Some people write a rule on each line, with no markers. Wrapped text is left whole."""
    lines = [line.strip() for line in paragraph.split("\n")]
    for line, following in pairwise(lines):
        has_ended = line.rstrip('*_)"').endswith((".", "!", ":", "。"))
        is_short = len(line) < _SHORTER_THAN_WRAPPED and not line.endswith(",")
        starts_anew = following.lstrip("*_")[:1].isupper() or not following[:1].isascii()
        is_a_bullet = following.startswith(tuple(_BULLET_SIGNS))
        if not (is_a_bullet or (starts_anew and (has_ended or is_short))):
            return [paragraph]
    return [line.lstrip(f"{_BULLET_SIGNS} \t") for line in lines]


def _goes_on(line: str) -> bool:
    """One of `_separate_lines` is in lower case only if it had a bullet."""
    return refers_back(line) and not line[:1].islower()


def _leads_in(text: str) -> bool:
    if _BOLD.fullmatch(text) and "." not in text[-3:] and not (" " in text and is_standing(text)):
        return True
    return text.rstrip("*_").endswith((":", "："))


def _leads_to_a_list(paragraph: str) -> bool:
    """Without "Never do these" above them, a list's items would say the opposite."""
    sentence = _last_sentence(paragraph)[1]
    if sentence and sentence.split()[-1].startswith("@") and not _leads_in(sentence):
        return False  # An import.
    is_unfinished = not sentence.rstrip('*_)"').endswith((".", "!", "。"))
    return bool(sentence) and (is_unfinished or _POINTS_AHEAD.search(sentence) is not None)


def _with_a_colon(text: str) -> str:
    is_closed = not text or text.rstrip("*_").endswith((":", "：", "?", "!", "."))
    return text if is_closed else f"{text}:"


def _last_sentence(paragraph: str) -> tuple[str, str]:
    """A paragraph without its last sentence, and that sentence."""
    start = max((end.end() for end in _SENTENCE_END.finditer(paragraph)), default=0)
    return paragraph[:start].rstrip(), paragraph[start:]


def _is_one_rule(block: Block, lead_in: str, topic: str) -> bool:
    """Steps, alternatives, a glossary and the parts of one sentence mean little apart."""
    items = [item.text for item in block.children]
    if len(block.text) > _LONGEST_PROCEDURE or len(items) == 1:
        return False
    if _is_a_procedure(block, topic) or _NAMES_A_WHOLE.search(lead_in):
        return True
    if len(items) > 2 and all(map(_explains_a_term, items)):
        return True
    if any(map(gives_an_order, items)):
        return False
    are_fragments = all(len(item.split()) <= _WORDS_IN_A_FRAGMENT for item in items)
    end_a_sentence = bool(lead_in) and all(item[:1].islower() for item in items)
    are_names = are_fragments and not re.search(_WITHOUT_SPACES, block.text)
    return are_names or end_a_sentence or refers_back(lead_in)


def _explains_a_term(item: str) -> bool:
    """As the lines of a table would, such as those of a project's folders or commit types."""
    is_short = len(item.split()) <= _WORDS_ON_A_TERM
    return is_short and _TERM.match(item) is not None and not is_standing(item)


def _is_a_procedure(block: Block, topic: str) -> bool:
    """Numbers mark steps, unless the heading or the wording shows that they count rules."""
    if block.kind != "ordered_list" or len(block.children) == 1:
        return False
    if _NAMES_A_WHOLE.search(topic):
        return True
    standing = sum(is_standing(item.text) for item in block.children)
    return not _NAMES_RULES.search(topic) and 2 * standing < len(block.children)


def _label_of_a_group(item: Block) -> str:
    """An item's text, if that only introduces a list of separate rules."""
    if [child.kind for child in item.children] != ["paragraph", "bullet_list"]:
        return ""
    paragraph, members = item.children
    label = " ".join(" ".join(item.text.split("\n")[: members.line - item.line]).split())
    is_a_name = len(label.split()) <= _WORDS_IN_A_FRAGMENT and not label.endswith(".")
    is_a_label = is_a_name or (_leads_in(label) and not _last_sentence(label)[0])
    is_apart = members.line > paragraph.line and not _is_one_rule(members, label, label)
    return label if is_a_label and is_apart else ""
