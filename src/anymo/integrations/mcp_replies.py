"""Fits the MCP tools' replies to what a client takes, and says how to get what was left out."""

import json
import os
import string
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from mcp.types import CallToolResult, TextContent

from anymo.config import McpSettings
from anymo.context.packs import Pack, build_pack
from anymo.context.tokens import count_tokens
from anymo.integrations.mcp_compact import as_plain_text

_Json = dict[str, Any]

_CLIENTS_LIMIT = 25_000  # Claude Code's, unless MAX_MCP_OUTPUT_TOKENS says otherwise.
# Under half, since our count is an estimate, and some clients pass on both the text and its
# structured copy. It also stays under the 50,000 characters that Claude Code shows at once.
_OUR_SHARE = 0.48
_LEAST_TOKENS = 1000
_CHARACTERS_OF_A_TOKEN = 3  # At most. Words take more, but random letters take fewer.
_SETTING = "The owner can raise max_reply_tokens under [mcp] in .anymo/config.toml."
_SHORTENED = "Long fields were shortened to fit the limit of a reply."


class Replies(msgspec.Struct, frozen=True):
    """Writes one call's reply.

    Attributes:
        limit: The most tokens that it may take.
        notices: What it must say, whatever else it holds.
        compact: Whether it is plain text alone, and not JSON with a structured copy.
        names_the_setting: Whether a reply that was cut says how the owner raises the limit.
    """

    limit: int
    notices: Sequence[str] = ()
    compact: bool = False
    names_the_setting: bool = True

    def saying(self, *notices: str) -> "Replies":
        """Return a writer whose reply has these notices too."""
        return msgspec.structs.replace(self, notices=[*self.notices, *notices])

    def record(self, record: _Json) -> CallToolResult:
        """Return one record, with its longest fields shortened if it is too large."""
        return self._result(self._shortened_to_fit(_with_notices(record, self.notices)))

    def page(
        self,
        name: str,
        entries: Sequence[_Json],
        *,
        offset: int,
        total: int,
        counts: bool = False,
        beside: _Json | None = None,
    ) -> CallToolResult:
        """Return as many whole entries as fit, under `name`.

        Args:
            name: The field for the entries.
            entries: Those from `offset` on.
            offset: How many came before them.
            total: How many there are in all.
            counts: Give `omitted` even if it is 0.
            beside: Further fields of the reply.
        """

        def first(count: int) -> _Json:
            omitted = max(total - offset - count, 0)
            reply: _Json = {name: entries[:count], **(beside or {})}
            if omitted or counts:
                reply["omitted"] = omitted
            if omitted:
                reply = _continued(reply, offset + count, f"{omitted:,} more {name}")
            return _with_notices(reply, self.notices)

        count = max(self._most(first, len(entries)), min(len(entries), 1))
        return self._result(self._shortened_to_fit(first(count)))

    def item(self, item: _Json, *, offset: int) -> CallToolResult:
        """Return a record with as much of its value as fits, from the character at `offset`."""
        whole = _with_notices(item, self.notices)
        if not offset and self._fits(whole):
            return self._result(whole)
        value = item["value"]
        # Triggers can be long too, and must leave room for the value.
        half = msgspec.structs.replace(self, limit=self.limit // 2)
        frame = half._shortened_to_fit(whole | {"value": ""})

        def first(count: int) -> _Json:
            end = offset + count
            reply = frame | {"value": value[offset:end]}
            if end >= len(value):
                return reply
            return _continued(reply, end, f"{len(value) - end:,} more characters of the value")

        rest = max(len(value) - offset, 0)
        return self._result(first(self._most(first, rest)))

    def pack(self, pack: Pack, warnings_for: Callable[[Pack], str]) -> CallToolResult:
        """Return a pack's text, or that of as many of its passages as fit."""

        def written(kept: Pack, notices: Sequence[str]) -> str:
            body = kept.text + warnings_for(kept) if kept.text or kept.omitted else "No hits."
            return escape_surrogates("\n\n".join([*notices, body]))

        text = written(pack, self.notices)
        budget = min(pack.tokens, self.limit)
        cut = self._with_advice(
            f"This pack was cut to the limit of a reply, {self.limit:,} tokens. For the rest, ask "
            "narrower questions, or page through the query tool."
        )
        while budget and _tokens(text) > self.limit:
            budget = int(budget * 0.9)
            text = written(build_pack(pack.packets, budget, weak=pack.weak), [*self.notices, cut])
        # Text alone: a structured copy would double what the client spends of the budget.
        return _text_result(text)

    def _with_advice(self, notice: str) -> str:
        return f"{notice} {_SETTING}" if self.names_the_setting else notice

    def _result(self, reply: _Json) -> CallToolResult:
        return _text_result(as_plain_text(reply)) if self.compact else _json_result(reply)

    def _fits(self, reply: _Json) -> bool:
        text = as_plain_text(reply) if self.compact else _as_json(reply)
        is_far_too_long = len(text) > self.limit * _CHARACTERS_OF_A_TOKEN
        return not is_far_too_long and _tokens(escape_surrogates(text)) <= self.limit

    def _most(self, reply_with: Callable[[int], _Json], available: int) -> int:
        """The largest count, up to `available`, whose reply fits."""
        if self._fits(reply_with(available)):
            return available
        counts = range(1, available)
        return bisect_right(counts, False, key=lambda count: not self._fits(reply_with(count)))

    def _shortened_to_fit(self, reply: _Json) -> _Json:
        shown = reply
        longest = self.limit * _CHARACTERS_OF_A_TOKEN
        while longest and not self._fits(shown):
            longest //= 2
            # Ours are short, but those of a proposal quote its globs.
            notices = _shortened(reply.get("notices", []), max(longest, 400))
            shown = _shortened(reply, longest) | {
                "notices": [*notices, self._with_advice(_SHORTENED)]
            }
        return shown


def reply_limit(settings: McpSettings) -> int:
    """Return the most tokens of a reply: the owner's setting, else a share of the client's."""
    if settings.max_reply_tokens:
        return settings.max_reply_tokens
    told = os.environ.get("MAX_MCP_OUTPUT_TOKENS", "").strip()
    clients_limit = int(told) if told.isdecimal() else _CLIENTS_LIMIT
    return max(round(clients_limit * _OUR_SHARE), _LEAST_TOKENS)


def escape_surrogates(text: str) -> str:
    """Write the bytes of a name that is not UTF-8 as escapes, which the protocol can carry."""
    return text.encode("utf-8", "backslashreplace").decode()


def _tokens(text: str) -> int:
    """Our estimate, and more where a tokenizer may spend a token on each byte or digit."""
    further_bytes = len(text.encode()) - len(text)
    digits = sum(map(text.count, string.digits))
    estimate = count_tokens(text) + further_bytes // 2 + digits // 2
    return max(estimate, len(text) // _CHARACTERS_OF_A_TOKEN)


def _continued(reply: _Json, next_offset: int, rest: str) -> _Json:
    notice = f"{rest} did not fit in one reply. Repeat the call with offset={next_offset}."
    return _with_notices(reply | {"next_offset": next_offset}, [notice])


def _with_notices(reply: _Json, notices: Sequence[str]) -> _Json:
    return reply | {"notices": [*reply.get("notices", []), *notices]} if notices else reply


def _shortened(value: Any, longest: int) -> Any:
    """A copy in which no text is longer than `longest`, and lists are cut in proportion."""
    if isinstance(value, dict):
        return {name: _shortened(each, longest) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_shortened(each, longest) for each in value[: 2 + longest // 200]]
    if isinstance(value, str) and len(value) > longest:
        return value[:longest] + "…"
    return value


def _as_json(reply: _Json) -> str:
    return json.dumps(reply, ensure_ascii=False, separators=(",", ":"))


def _text_result(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=escape_surrogates(text))])


def _json_result(reply: _Json) -> CallToolResult:
    text = _as_json(reply)
    # The protocol cannot carry a name that is not UTF-8, but an escape inside the text can.
    return CallToolResult(
        content=[TextContent(type="text", text=escape_surrogates(text))],
        structured_content=json.loads(text.encode("utf-8", "replace")),
    )
