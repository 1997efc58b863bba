"""The tokens of five hits from the MCP server with `--compact`, over those of its JSON."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import releases
from mcp import Client, StdioServerParameters
from ranking import copied
from targets import Row
from tokenizers import Tokenizer
from tokens import MODEL

from anymo.context.tokens import count_tokens

HITS = 5


async def replies(root: Path, queries: list[str], *options: str) -> list[str]:
    """The text of each reply. The structured copy that comes with JSON is not counted."""
    arguments = ["-m", "anymo", "mcp-serve", "--workspace", str(root), *options]
    texts = []
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        for query in queries:
            result = await client.call_tool("anymo_query", {"query": query, "max_results": HITS})
            assert not result.is_error, result
            texts.append(result.content[0].text)
    return texts


def measure(data: Path) -> Iterator[Row]:
    in_json = []
    compact = []
    for release in releases.labelled(data):
        queries = [query["text"] for query in release["queries"]]
        with copied(releases.unpacked(release)) as workspace:
            in_json += asyncio.run(replies(workspace.root, queries))
            compact += asyncio.run(replies(workspace.root, queries, "--compact"))

    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    counters = {
        "SmolLM2's tokens": lambda text: len(tokenizer.encode(text).ids),
        "estimated tokens": count_tokens,
    }
    for name, count in counters.items():
        ours = mean(map(count, compact))
        theirs = mean(map(count, in_json))
        detail = f"{ours:.0f} / {theirs:.0f}, means of {len(compact)} queries"
        yield Row(f"Compact / JSON reply, {name}", ours / theirs, at_most=1 / 3, detail=detail)
