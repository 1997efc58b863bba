import asyncio

import agents
import httpx
import pytest
from agents.extensions.memory.encrypt_session import EncryptedSession
from openai import AsyncOpenAI
from support import KEY, stored_bytes

from anymo.errors import RefusedError
from anymo.integrations.openai_agents import AnymoSession


def test_the_runner_sends_the_earlier_turns(ws, model):
    agents.set_tracing_disabled(True)
    model.script += ["Noted.", "Zebrabase."]
    client = AsyncOpenAI(base_url=model.url, api_key="unused")
    agent = agents.Agent("a", model=agents.OpenAIChatCompletionsModel("m", client))

    async def talk():
        for text in ("We use zebrabase.", "What do we use?"):
            result = agents.Runner.run_streamed(agent, text, session=AnymoSession("s", ws))
            async for _ in result.stream_events():
                pass

    asyncio.run(talk())
    sent = [message["content"] for message in model.request()["messages"]]
    assert sent == ["We use zebrabase.", "Noted.", "What do we use?"]
    assert isinstance(AnymoSession("s", ws), agents.Session)


def test_it_answers_as_the_sdks_own_session_does(ws):
    items = [
        {"role": "user", "content": f"zebrabase takes {KEY}"},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"a": "\\u0000"}'},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Fine \ud83d"}]},
    ]

    async def answers(new):
        said = [await new().pop_item(), await new().get_items()]
        await asyncio.gather(new().add_items(items), new().add_items(items), new().add_items([]))
        said += [await new().pop_item(), *[await new().get_items(n) for n in (None, 0, 2, 99)]]
        return said

    theirs = agents.SQLiteSession("s")
    assert asyncio.run(answers(lambda: AnymoSession("s", ws))) == asyncio.run(
        answers(lambda: theirs)
    )
    assert [hit.snippet for hit in ws.query("zebrabase")] == ["zebrabase takes [REDACTED]"]
    assert not any(KEY.encode() in record.body for record in ws.internals.log.store.read())
    limited = AnymoSession("s", ws, session_settings=agents.SessionSettings(limit=1))
    assert asyncio.run(limited.get_items()) == items[1:2]
    assert asyncio.run(AnymoSession("other", ws).get_items()) == []
    asyncio.run(AnymoSession("s", ws).clear_session())
    assert asyncio.run(limited.get_items()) == [] and b"zebra" not in stored_bytes(ws.root)


def test_settings_can_be_a_dict(ws):
    items = [{"role": "user", "content": text} for text in "abc"]
    session = AnymoSession("s", ws, session_settings={"limit": 2})
    asyncio.run(session.add_items(items))
    assert asyncio.run(session.get_items()) == items[1:]
    with pytest.raises(TypeError, match="limt"):
        AnymoSession("s", ws, session_settings={"limt": 2})


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_compaction_keeps_history_and_a_clear_erases_it(ws, monkeypatch, is_wrapped):
    summary = {"type": "compaction", "id": "c1", "encrypted_content": "short"}
    reply = {"id": "r1", "object": "response.compaction", "created_at": 1, "output": [summary]}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
    client = AsyncOpenAI(api_key="unused", http_client=httpx.AsyncClient(transport=transport))

    async def compact_then_clear():
        await AnymoSession("s", ws).add_items([{"role": "user", "content": "We use zebrabase."}])
        inner = AnymoSession("s", ws)
        inner = EncryptedSession("s", inner, "a passphrase") if is_wrapped else inner
        session = agents.OpenAIResponsesCompactionSession("s", inner, client=client)
        with monkeypatch.context() as during:
            during.setenv("ANYMO_ACTOR", "agent")
            for _ in range(2):
                await session.run_compaction({"force": True, "compaction_mode": "input"})
            with pytest.raises(RefusedError):
                await session.clear_session()
        assert await session.get_items() == [summary]
        assert len(await AnymoSession("s", ws).get_items()) == 1
        assert [hit.snippet for hit in ws.query("zebrabase")] == ["We use zebrabase."]
        await session.clear_session()
        assert await session.get_items() == []

    asyncio.run(compact_then_clear())
    assert b"zebra" not in stored_bytes(ws.root) and ws.verify().ok


def test_forgetting_what_a_search_found_forgets_the_item(ws):
    session = AnymoSession("s", ws)
    asyncio.run(session.add_items([{"role": "user", "content": "zebrabase"}]))
    (hit,) = ws.query("zebrabase")
    ws.runs.forget(hit.run_id, [hit.seq])
    assert asyncio.run(session.get_items()) == [] and b"zebra" not in stored_bytes(ws.root)
