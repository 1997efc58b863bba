import asyncio

from support import stored_bytes

from anymo.integrations.langgraph import AnymoStore
from anymo.integrations.openai_agents import AnymoSession

SECRET = "ghp_" + "a1B2" * 9


def test_a_langgraph_store_given_a_user_holds_only_theirs(ws):
    ann, bob = AnymoStore(ws.user("ann", approve=True)), AnymoStore(ws.user("bob"))
    ann.put(("facts",), "food", {"likes": "Quedlinburger cake"})
    ann.put(("facts",), "pet", {"has": "a cat"})
    for likes in ("pizza", "pasta"):
        bob.put(("facts",), "food", {"likes": likes})
    assert [found.key for found in ann.search(("facts",), query="cat")] == ["pet", "food"]
    assert bob.get(("facts",), "food") is None and AnymoStore(ws).list_namespaces() == []
    (proposal,) = ws.user("bob").memory.pending()
    assert "pasta" in proposal.item.value
    assert ws.user("ann").forget().complete and b"Quedlinburger" not in stored_bytes(ws.root)
    assert ann.search(()) == []


def test_sessions_given_a_user_are_apart_exact_and_forgotten_with_them(ws):
    async def scenario():
        ann = ws.user("ann")
        trip, work = AnymoSession("trip", ann), AnymoSession("work", ann)
        items = [{"role": "user", "content": f"Quedlinburg, with the key {SECRET}"}]
        await trip.add_items(items)
        ann.add("Between the two")
        await work.add_items([{"role": "user", "content": "Wittenberg"}, {"type": "reasoning"}])
        assert await AnymoSession("trip", ws.user("ann")).get_items() == items
        assert await AnymoSession("trip", ws.user("bob")).get_items() == []
        assert await AnymoSession("trip", ws).get_items() == ws.query("Quedlinburg") == []
        assert await work.pop_item() == {"type": "reasoning"}
        (hit,) = ann.query("Quedlinburg", conversation="trip")
        assert SECRET not in hit.snippet

        await work.clear_session()
        assert b"Wittenberg" not in stored_bytes(ws.root) and await work.get_items() == []
        assert [each["content"] for each in ann.export()["messages"]][1:] == ["Between the two"]
        assert ann.forget().complete and b"Quedlinburg" not in stored_bytes(ws.root)
        assert await trip.get_items() == []
        await trip.add_items([{"role": "user", "content": "Again"}])
        assert len(await trip.get_items()) == 1 and ws.verify().ok

    asyncio.run(scenario())
