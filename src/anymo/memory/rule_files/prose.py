"""Tells a rule file's code from what it has outside that: comments, and `@` imports."""

import re
import textwrap

_FENCE = (
    r"^[ \t]*+(?:[-*+] +|\d{1,9}[.)] +)?(?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}+)"
    r".*?(?:^[ \t]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
)
_CODE = rf"{_FENCE}|``[^\n]{{1,200}}?``|`[^`\n]*+`"
_EXPORTED = r"<!-- anymo:begin -->.*?(?:<!-- anymo:end -->|\Z)"
_CODE_OR_COMMENT = re.compile(
    rf"(?ms){_CODE}|(?P<exported>{_EXPORTED})|<!--.*?(?:(?P<comment>-->)|\Z)"
)
_CODE_OR_IMPORT = re.compile(rf"(?ms){_CODE}|(?<![^\s(*])@(?P<path>(?:\\ |[^\s`])++)")
_AFTER_A_PATH = ".,;:!?)*\"'"


def without_comments(text: str) -> str:
    """Blank the HTML comments, and the section that `memory export --to` wrote. Lines stay."""

    def blanked(match: re.Match[str]) -> str:
        is_left_out = match["comment"] or match["exported"]
        return "\n" * match[0].count("\n") if is_left_out else match[0]

    return _CODE_OR_COMMENT.sub(blanked, text)


def code_blocks_in(text: str) -> list[str]:
    """List the lines of each fenced block, without the indent that they have in common."""
    blocks = (match[0] for match in re.finditer(rf"(?ms){_FENCE}", text))
    return sorted(textwrap.dedent("\n".join(block.split("\n")[1:-1])) for block in blocks)


def imports_in(text: str) -> list[str]:
    """List what follows each `@`. Some of it names a package or a person, and no file."""
    written = (match["path"] for match in _CODE_OR_IMPORT.finditer(text) if match["path"])
    paths = (path.partition("#")[0].rstrip(_AFTER_A_PATH) for path in written)
    return list(
        dict.fromkeys(path.replace("\\ ", " ").replace("\\", "/") for path in paths if path)
    )
