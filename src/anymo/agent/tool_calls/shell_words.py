"""Splits a command as its shell would, but gives up on any syntax that could hide a command."""

import glob
import re
from typing import NamedTuple

# Substitutions, subshells, comments, here-documents and continued lines match none of these.
_SH_TOKEN = r"""(?x)
    (?P<space> [ \t]+ )
  | (?P<operator> \d*+ (?:[;&|>\n] | <(?!<))++ )
  | (?P<word> (?!\#) (?:
        [^ \t\n;&|<>()`$'"\\] | \$[A-Za-z_] | \\[^\n] | '[^']*+'
      | " (?: [^"\\`$] | \$[A-Za-z_] | \\[^\n] )*+ "
    )++ )
"""
_SH_PIECE = r"""(?sx)
    '(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\.)*+)" | \\(?P<escaped>.) | (?P<bare>.)
"""
# Variables, carets and blocks match none of these. Nor does an operator in quotes, because a
# batch file or a pipe reads the line a second time, nor `;`, because PowerShell would split there.
_CMD_TOKEN = r"""(?x)
    (?P<space> [ \t]+ )
  | (?P<operator> \d*+ [&|<>]++ )
  | (?P<word> (?: [^ \t\n&|<>()^%!;`$"] | " [^\n&|<>^%!`$"]*+ " )++ )
"""
_CMD_PIECE = r'"(?P<single>[^"]*)"|(?P<bare>.)'
_CONTROL = "[\0-\x08\x0b-\x1f\x7f]"
_ASSIGNMENT = r"[A-Za-z_]\w*(?:\[.*\])?\+?="


class Word(NamedTuple):
    """One word of a command."""

    written: str
    value: str  # Without its quotes.
    as_a_glob: str  # In which only an unquoted `*` is special.
    has_a_star: bool  # An unquoted one.
    is_expanded: bool  # The shell may replace it by names of files.
    has_a_variable: bool


class Command(NamedTuple):
    """Lists of words, and what stands between them: operators, and variables that are set."""

    parts: list[list[Word]]
    separators: list[str]


def split(line: str, *, is_cmd: bool) -> Command | None:
    """Split a line by the rules of cmd.exe or of /bin/sh. Return None if there is any doubt."""
    if re.search(_CONTROL, line):
        return None
    tokens = re.compile(_CMD_TOKEN if is_cmd else _SH_TOKEN)
    command = Command(parts=[[]], separators=[])
    position = 0
    while position < len(line):
        token = tokens.match(line, position)
        if token is None:
            return None
        position = token.end()
        if token["space"]:
            continue
        sets_a_variable = not command.parts[-1] and re.match(_ASSIGNMENT, token[0])
        if token["operator"] or sets_a_variable:
            command.separators.append(token[0])
            command.parts.append([])
        else:
            command.parts[-1].append(_word(token[0], is_cmd=is_cmd))
    return command


def _word(written: str, *, is_cmd: bool) -> Word:
    value = []
    as_a_glob = []
    unquoted = set()
    has_a_variable = False
    for piece in re.finditer(_CMD_PIECE if is_cmd else _SH_PIECE, written):
        kind = str(piece.lastgroup)
        text = piece[kind]
        if kind in ("bare", "double") and "$" in re.sub(r"\\.", "", text):
            has_a_variable = True
        if kind == "double":
            text = re.sub(r'\\([$`"\\])', r"\1", text)
        if kind == "bare":
            unquoted.add(text)
        value.append(text)
        as_a_glob.append("*" if piece[0] == "*" else glob.escape(text))
    return Word(
        written=written,
        value="".join(value),
        as_a_glob="".join(as_a_glob),
        has_a_star="*" in unquoted,
        is_expanded=bool(unquoted.intersection("*?[{~")),
        has_a_variable=has_a_variable,
    )
