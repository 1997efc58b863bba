"""Gives each line of a file to the reader of its format.

A line is known by its own shape, since the clients change theirs without notice.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from anymo.integrations.coding_agents.transcripts.claude_code import ClaudeCodeReader
from anymo.integrations.coding_agents.transcripts.codex import CodexReader
from anymo.integrations.coding_agents.transcripts.codex_forks import Imported
from anymo.integrations.coding_agents.transcripts.gemini import GeminiReader, is_gemini
from anymo.integrations.coding_agents.transcripts.neutral import NeutralReader
from anymo.integrations.coding_agents.transcripts.records import Line, Record, Tally


def records_in(
    path: Path, lines: Iterable[Line], tally: Tally, imported: Imported
) -> Iterator[Record]:
    """Yield what a file's lines add, in order. What cannot be used is counted in `tally`."""
    name = _name_of(path)
    neutral = NeutralReader(name, tally)
    gemini = GeminiReader(name, tally)
    claude_code = ClaudeCodeReader(name, tally)
    codex = CodexReader(name, tally, imported)
    for line in lines:
        if "conversation" in line:
            yield from neutral.read(line)
        elif is_gemini(line):
            yield from gemini.read(line)
        elif "sessionId" in line:
            yield from claude_code.read(line)
        else:
            yield from codex.read(line)
    yield from claude_code.finish()
    yield from gemini.finish()


def _name_of(path: Path) -> str:
    """What a conversation is called if its lines do not say. A rollout's name ends in its id."""
    stem = path.name.partition(".jsonl")[0]
    uuid = re.search(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$", stem)
    return uuid[0] if uuid else stem
