"""The names that a passage of source code defines, in any common language."""

import re
from functools import cache

_MODIFIERS = (
    "export|default|declare|public|private|protected|internal|static|final|abstract|sealed|open"
    r"|data|async|unsafe|extern|inline|override|virtual|partial|local|pub(?:\(\w+\))?"
)
_KEYWORDS = (
    r"def|class|function\*?|func(?: \([^)\n]{1,80}\))?|fn|fun|sub|interface|struct|enum|trait"
    r"|type|module|namespace|record|object|protocol|union|macro_rules!|\#define|mod"
    r"|def(?:p|n|un|macro|module)|attr_(?:accessor|reader|writer)"
)
_DEFINITION = rf"""\n(?:
    [ \t]*+(?:(?:{_MODIFIERS})[ ])*+(?:{_KEYWORDS.replace(" ", "[ ]")})[ ]+(?:self\.|:)?([\w$]+)
    # A variable counts only at the top level, and not when it holds an import.
  | (?:export[ ])?(?:declare[ ])?(?:(?:const|let|var|val)[ ])?([\w$]++)
    (?::[^=\n]{{1,80}})?[ ]?=(?!=|[ ]?require\()
    # A constant in capitals counts at any depth.
  | [ \t]*+(?:(?:{_MODIFIERS}|const|val)[ ](?:[\w<>\[\]]++[ ](?=[A-Z]))?)*+([A-Z]++_[A-Z\d_]++)
    (?::[^=\n]{{1,80}})?[ ]++=[ ]
    # A function in C, C++ or Java, or a method in JavaScript: types, a name, arguments, a brace.
  | [ \t]*+(?:[\w<>\[\]*&:,]++[ ][*&]{{0,2}}){{0,5}}?(?:[\w<>]++::)*+
    (?!(?:if|for|while|switch|catch|function)\b)(\w++)
    \([^(){{}};]{{0,300}}+\)[^\n;={{(]{{0,60}}+\n?[ \t]{{0,16}}\{{
)"""
_OPENS_A_BODY = r"\)[^\n;={(]{0,60}+\n?[ \t]{0,16}\{"  # How the last form ends.
_regex = cache(re.compile)


def defined_names(text: str) -> list[str]:
    """List the functions, types and top-level variables that the code seems to define."""
    with_braces = "{" in text and bool(_regex(_OPENS_A_BODY).search(text))
    return list(map("".join, _pattern(with_braces).findall("\n" + text)))


@cache
def _pattern(with_braces: bool) -> re.Pattern[str]:
    # The last form is the slow one, and cannot match unless a brace opens a body.
    source = _DEFINITION
    if not with_braces:
        source = source[: source.index("# A function")] + ")"
    return re.compile(source, re.VERBOSE)
