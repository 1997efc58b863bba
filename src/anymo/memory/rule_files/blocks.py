"""Markdown as a tree of blocks, each with its text as it was written."""

import re
from collections.abc import Sequence
from functools import cache

import msgspec
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode

LISTS = ("bullet_list", "ordered_list")
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)([^<>]*+)>\s*")
_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])(?:[ \t]+|$)")
_DEEPEST = 40  # A list and its item are a level each.


class Block(msgspec.Struct, frozen=True):
    """A heading, a paragraph, a list, an item of a list, a fence, a table or the like.

    Attributes:
        kind: Its name in markdown-it, or "opening_tag" or "closing_tag" for a line of one tag.
        text: Its lines without their common indent. A heading or an item has no marker.
        line: The number of its first line, from 1.
        level: Of a heading.
        children: A list's items, or an item's blocks.
    """

    kind: str
    text: str
    line: int
    level: int = 0
    children: "tuple[Block, ...]" = ()


def blocks_of(text: str) -> list[Block]:
    """Parse a text with Unix line endings."""
    text = text.replace("\r", " ")
    closed = set(re.findall(r"(?m)^</([\w-]+)>", text))
    tokens = _parser().parse(text, {"closed_tags": closed})
    outer = [token for token in tokens if token.type != "inline" or token.level == 1]
    lines = text.split("\n")
    return [_block(node, lines) for node in SyntaxTreeNode(outer).children]


@cache
def _parser() -> MarkdownIt:
    """HTML and links' definitions are read as text, so that every line is in some block."""
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST})
    parser.enable("table").disable(["reference", "inline", "text_join"])
    parser.block.ruler.before("lheading", "tag", _tag, {"alt": ["paragraph", "blockquote"]})
    return parser


def _tag(state: StateBlock, line: int, end_line: int, is_a_test: bool) -> bool:
    """People mark parts of a prompt with tags such as <testing>, which serve as headings."""
    if state.sCount[line] or state.src[state.bMarks[line] : state.bMarks[line] + 1] != "<":
        return False
    tag = _TAG.fullmatch(state.src, state.bMarks[line], state.eMarks[line])
    if not tag or tag[2] not in state.env["closed_tags"]:
        return False
    if not is_a_test:
        token = state.push("closing_tag" if tag[1] else "opening_tag", "", 0)
        token.content = tag[2] + tag[3]
        token.map = [line, line + 1]
        state.line = line + 1
    return True


def _block(node: SyntaxTreeNode, lines: Sequence[str]) -> Block:
    first, end = node.map or (0, 0)
    if node.type == "heading":
        words = " ".join(child.content for child in node.children).split()
        return Block(node.type, " ".join(words), first + 1, level=int(node.tag[1]))
    if node.type.endswith("_tag"):
        return Block(node.type, node.content, first + 1)
    own = [line.rstrip() for line in lines[first:end]]
    is_item = node.type == "list_item"
    children = node.children if is_item or node.type in LISTS else []
    return Block(
        node.type,
        _outdented(own, has_a_marker=is_item) if node.type != "code_block" else "\n".join(own),
        first + 1,
        children=tuple(_block(child, lines) for child in children),
    )


def _outdented(lines: list[str], *, has_a_marker: bool) -> str:
    first, *others = lines or [""]
    marker = _MARKER.match(first) if has_a_marker else None
    width = marker.end() if marker else len(first) - len(first.lstrip())
    others = [line[:width].lstrip() + line[width:] for line in others]
    return "\n".join([first[width:], *others]).strip("\n")
