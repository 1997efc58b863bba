import json

import pytest
from mcp_support import converse
from support import write

from anymo.context.tokens import count_tokens

SMALL = "[mcp]\nmax_reply_tokens = 1000\n"


def herd(root, files):
    for n in range(files):
        lines = (f"walrus_{n}_{line} = count(walrus, {n}, {line})" for line in range(30))
        write(root, {f"herd{n}.py": "\n".join(lines)})


def pages(root, limit, tool, **arguments):
    async def conversation(call):
        replies = []
        offset = 0
        while offset is not None:
            result = await call(tool, **arguments, offset=offset)
            reply = result.structured_content
            assert json.loads(result.content[0].text) == reply
            assert count_tokens(result.content[0].text) <= limit
            replies.append(reply)
            offset = reply.get("next_offset")
            assert offset is None or f"offset={offset}" in reply["notices"][-1]
        return replies

    return converse(conversation, root)


def test_hits_are_cut_whole_and_the_rest_can_be_had(ws, root):
    herd(root, 50)
    replies = pages(root, 12_000, "query", query="walrus", max_results=100)
    assert replies[0]["omitted"] == 50 - len(replies[0]["results"]) > 0
    hits = [hit for reply in replies for hit in reply["results"]]
    assert hits == [hit.to_dict() for hit in ws.query("walrus", max_results=100)]
    beyond = converse(lambda call: call("query", query="walrus", offset=10), root)
    assert beyond.is_error and "Raise max_results" in beyond.content[0].text


def test_the_owner_or_the_client_can_raise_the_limit(ws, root, monkeypatch):
    herd(root, 50)
    monkeypatch.setenv("MAX_MCP_OUTPUT_TOKENS", "200000")
    assert len(pages(root, 96_000, "query", query="walrus", max_results=100)) == 1
    monkeypatch.setenv("MAX_MCP_OUTPUT_TOKENS", "1")
    write(root, {".anymo/config.toml": "[mcp]\nmax_reply_tokens = 90_000\n"})
    assert len(pages(root, 90_000, "query", query="walrus", max_results=100)) == 1


def test_a_pack_is_cut_only_if_it_is_too_large(ws, root):
    herd(root, 50)

    async def conversation(call):
        results = [await call("context_pack", query="walrus", budget=n) for n in (6000, 90_000)]
        return [result.content[0].text for result in results]

    whole, cut = converse(conversation, root)
    assert whole == ws.context_pack("walrus", budget=6000).text
    assert 6000 < count_tokens(cut) <= 12_000 and "max_reply_tokens" in cut


@pytest.mark.parametrize("line", ['A "walrus" sleeps.\n', "3141592653 ", "海象在冰上睡觉🦭"])
def test_a_long_value_comes_in_parts_that_add_up(ws, root, line):
    value = ws.memory.save("saga", line * 4000).value
    replies = pages(root, 12_000, "memory", key="saga")
    assert len(replies) > 1 and "".join(reply["value"] for reply in replies) == value
    most_bytes = 36_000 if "walrus" in line else 25_000  # The others can take a token a byte.
    assert all(len(reply["value"].encode()) <= most_bytes for reply in replies)


def test_the_list_of_memories_is_paged(ws, root):
    write(root, {".anymo/config.toml": SMALL})
    for n in range(20):
        ws.memory.save(f"k{n}", f"Fact {n}: " + "the walrus sleeps, " * 9)
    replies = pages(root, 1000, "memory")
    assert len(replies) > 1 and replies[-1]["omitted"] == 0
    keys = [item["key"] for reply in replies for item in reply["items"]]
    assert sorted(keys) == sorted(f"k{n}" for n in range(20))


def test_one_entry_or_error_that_is_too_large_is_shortened(ws, root):
    write(root, {".anymo/config.toml": SMALL, "a.md": "海象 " * 2000})
    globs = [f"dir{n}/" + "a1/" * 60 + "*" for n in range(40)]
    ws.memory.save("wide", "It applies widely", paths=globs)

    async def conversation(call):
        failed = await call("query", query="walrus", since="never " * 20_000)
        assert failed.is_error and len(failed.content[0].text) < 2100
        return [
            await call("query", query="海象"),
            await call("memory"),
            await call("memory_propose", key="wider", value="So does this", paths=globs),
            await call("memory", key="wide"),
        ]

    results = converse(conversation, root)
    for result in results:
        assert count_tokens(result.content[0].text) <= 1000
        assert "were shortened" in result.structured_content["notices"][-1]
    assert results[-1].structured_content["value"] == "It applies widely"
