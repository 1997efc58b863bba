"""Conversations, hits and health, in one real browser."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from console_support import console_for
from git_support import git
from playwright.sync_api import expect
from support import KEY, run_json, write
from sync_support import part

from anymo.log.runs.conversations import Entry

MARKUP = '<img src=x onerror="alert(1)"><script>alert(1)</script>'
ANSWER = "## Cause\n\nIt was set **once**.\n\n#### Fix\n\n| File |\n|--:|\n| `a.py` |\n\n" + MARKUP
NOON = int(datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()) * 10**6


@pytest.fixture
def page(browser, ws, monkeypatch):
    """A blank tab that may open the console, whose zone is not UTC. No error may be left in it."""
    monkeypatch.setenv("TZ", "JST-9")
    with console_for(ws.root) as console, browser.new_context(base_url=console.origin) as context:
        context.add_cookies(
            [{"name": f"anymo-{console.port}", "value": console.token, "url": console.origin}]
        )
        page, problems = context.new_page(), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.dismiss() or "a script ran"))
        yield page
        assert not problems


def said(speaker, text):
    return "message", {"speaker": speaker, "text": text}


def called(id, command, **result):
    call = {"call_id": id, "tool": "shell", "arguments": {"command": command}}
    return [("tool.called", call), ("tool.returned", {"call_id": id, **result})]


def conversation(ws, client, at, *events):
    conversations = ws.internals.conversations
    id, _ = conversations.open(f"{client} {at}", client, at)
    conversations.append(id, [Entry(type, payload, at) for type, payload in events])
    return ws.runs.get(id)


def change_payloads(ws, holding):
    with sqlite3.connect(ws.root / ".anymo/events.db") as db:
        db.execute("DROP TRIGGER payloads_are_only_erased")
        db.execute("UPDATE payloads SET body = '{}' WHERE body LIKE ?", (f"%{holding}%",))
    db.close()


def update(page):
    """Do at once what the next pulse would."""
    page.evaluate("load(location.href)")


def assert_accessible(page):
    page.evaluate(part("node_modules/axe-core/axe.min.js").read_text("utf-8"))
    for scheme, width in (("dark", 340), ("light", 1200)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 720})
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        assert [(v["id"], v["nodes"][0]["html"]) for v in found] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_conversation_reads_in_order_and_leads_to_its_failures(ws, page):
    rule = ws.memory.save("cookies", f"Keep them Lax {MARKUP}")
    run = conversation(
        ws,
        "Codex",
        NOON,
        said("user", "Why do sessions expire early?"),
        ("memory.given", {"ids": [rule.id], "at": "prompt"}),
        *called("a", f"make test {MARKUP}", error=f"1 failed {MARKUP}"),
        *called("b", "cat log", output="line\n" * 30_000 + "the very end"),
        said("assistant", ANSWER),
        said("user", "word " * 3000 + "last word"),
        *(event for n in range(60) for event in called(str(n), f"step {n}", output="ok")),
        *called("z", "make lint", error="No rule"),
    )
    page.goto(f"/runs/{run.id}")
    expect(page.locator("h1")).to_have_text("Why do sessions expire early?")
    opening = ["began", "Why do", "1 memory with this prompt", "make test", "cat log", "Cause"]
    expect(page.locator(".turn:nth-child(-n+6)")).to_contain_text(opening)
    expect(page.locator(".prose :is(h3, strong, td)")).to_have_text(
        ["Cause", "once", "Fix", "a.py"]
    )
    for folded in ("Keep them Lax", "the very end", "last word"):
        expect(page.get_by_text(folded)).to_be_hidden()
    assert not page.locator("main :is(img, script)").count()

    expect(page.locator("#calls")).to_contain_text("2 of 63 tool calls failed")
    page.get_by_role("link", name="Go to the first").click()
    expect(page.get_by_text(f"1 failed {MARKUP}")).to_be_in_viewport()
    page.get_by_role("link", name="Next failure").click()
    expect(page.get_by_text("No rule")).to_be_in_viewport()

    page.get_by_role("searchbox").fill("CAT very")
    expect(page.locator(".turn mark")).to_have_text(["cat", "cat", "very"])
    page.get_by_role("link", name="Read all 150,012 characters").click()
    assert page.locator("#shown pre").text_content().count("line") == 30_000

    page.goto(f"/runs/{run.id}?find=onerror")
    expect(page.locator(".turn")).to_have_count(2)
    assert not page.locator("main :is(img, script)").count()
    assert_accessible(page)


def test_nothing_that_was_said_or_returned_is_hidden(ws, page):
    long_name = {"call_id": "a", "tool": "mcp__github__list_pull_request_reviews"}
    run = conversation(
        ws,
        "Codex",
        NOON,
        said("assistant", "Sources:\n\n[1]: notes/cookies.md"),
        ("tool.returned", {"call_id": "lost", "output": "3 files"}),
        ("tool.called", long_name),
        ("tool.returned", {"call_id": "a", "error": "No"}),
    )
    page.goto(f"/runs/{run.id}")
    expect(page.locator(".prose")).to_contain_text("[1]: notes/cookies.md")
    expect(page.locator(".call summary").first).to_have_text("A result without its call 3 files")
    page.goto(f"/runs/{run.id}/events")
    assert page.locator("#calls li").evaluate("row => row.scrollWidth <= row.clientWidth")


def test_runs_are_listed_by_topic_and_time_and_a_hit_has_one_time(ws, page):
    day = 86_400 * 10**6
    run = conversation(ws, "Codex", NOON, said("user", "Rename the Kase table"))
    conversation(
        ws, "Cursor", NOON - 9 * day, said("user", "Add an index"), said("assistant", "zebra")
    )
    page.goto("/runs")
    titles = page.locator(".list a")
    expect(titles).to_have_text(["Rename the Kase table", "Add an index"])
    run.correct(1, {"speaker": "user", "text": "Rename the Käse table"})
    update(page)
    expect(titles).to_have_text(["Rename the Käse table", "Add an index"])
    for query, title in (
        ("task=KÄSE", "Rename"),
        ("until=2024-02-29", "Add"),
        ("client=Cursor", "Add"),
    ):
        page.goto(f"/runs?{query}")
        expect(titles).to_contain_text([title])
        expect(titles).to_have_count(1)
    page.get_by_label("Topic").fill("zebra")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
    page.get_by_role("link", name="search what was said").click()
    expect(page.locator("#q")).to_have_value("zebra")
    page.get_by_role("link", name="assistant, 2024-02-21 21:00 JST").click()
    expect(page.locator(".sought .when")).to_have_text("2024-02-21 21:00 JST")
    expect(page.locator(".sought mark")).to_have_text("zebra")
    assert "UTC" not in page.content()


def test_what_is_forgotten_corrected_or_damaged_is_shown_as_such(ws, page):
    run = ws.runs.start("Feed the walrus")
    first, second = called("a", "one", output="secret"), called("b", "two", error="broke")
    run.append_batch([said("user", "herring today"), first[0], second[0], first[1], second[1]])
    page.goto("/search?q=herring")
    expect(page.locator(".hit")).to_contain_text("Feed the walrus")
    run_json("forget", run.id, "--seq", "0", "--seq", "4", "--yes", cwd=ws.root)
    page.reload()
    expect(page.locator(".hit")).to_contain_text("herring")
    assert "walrus" not in page.content()

    page.goto(f"/runs/{run.id}")
    expect(page.locator(".call .badge")).to_have_text(["erased", "failed"])
    run.correct(5, {"call_id": "b", "output": "it worked"})
    update(page)
    expect(page.locator(".call .badge")).to_have_text(["erased", "corrected"])
    expect(page.locator("#calls")).to_contain_text("none recorded as failed")
    assert "broke" not in page.content()
    page.goto(f"/runs/{run.id}/events")
    expect(page.locator("#calls li")).to_have_text(["shell two", "shell one erased"])
    page.goto(f"/runs/{run.id}?at=5")
    expect(page.locator("#calls .badge")).to_have_text(["failed", "erased"])

    other = ws.runs.start("Tamper with me")
    page.goto(f"/runs/{other.id}")
    change_payloads(ws, "Tamper")
    for path in ("/runs", f"/runs/{other.id}", f"/runs/{other.id}/events"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("(damaged)")
        assert not any(wrong in page.locator("main").inner_text() for wrong in ("1970-", "Tamper"))


def test_updates_of_a_live_run_disturb_nothing(ws, page):
    run = ws.runs.start("task")
    run.append_batch([said("user", f"message {n}") for n in range(70)])
    run.append_batch(called("a", "ls", output="listed"))

    def select(locator):
        locator.select_text()
        return page.evaluate("getSelection().toString()")

    page.goto(f"/runs/{run.id}?page=last#end")
    run.append(*said("assistant", "long\n\n" * 40))
    expect(page.locator(".turn.agent")).to_have_count(1)
    expect(page.locator("#end")).to_be_in_viewport()
    page.locator(".call summary").click()
    selected = select(page.get_by_text("listed"))
    run.append(*said("assistant", "more"))
    update(page)
    expect(page.locator(".turn.agent")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == selected != ""

    page.goto(f"/runs/{run.id}/events")
    run.append_batch([said("user", "tall\n" * 99)] * 30)
    update(page)
    expect(page.locator("#event-104")).to_be_in_viewport(ratio=0.9)
    selected = select(page.locator("#shown pre"))  # The next event would replace it.
    run.append("note", {})
    update(page)
    assert page.evaluate("getSelection().toString()") == selected != ""

    page.locator("#event-100").hover()
    page.mouse.down()
    run.append_batch([("note", {})] * 5)
    update(page)
    page.mouse.up()
    expect(page.locator("#event")).to_have_text("Event 100 of 110: message")
    selected = select(page.locator("#shown pre"))
    place = page.locator("#event-100").bounding_box()
    run.append_batch([("note", {})] * 30)
    update(page)
    expect(page.locator("#event")).to_have_text("Event 100 of 140: message")
    assert page.evaluate("getSelection().toString()") == selected != ""
    assert page.locator("#event-100").bounding_box() == place


def test_a_hit_opens_at_its_place_and_a_search_always_answers(ws, page):
    filler = "\n".join(f"value_{n} = {n}" for n in range(700))
    cells = [{"cell_type": "markdown", "source": text} for text in ("Intro", f"penguin {MARKUP}")]
    write(
        ws.root,
        {
            "src/zoo.py": f"\n\n{filler}\n\ndef feed_penguins():\n    key = '{KEY}'\n",
            "notes.ipynb": json.dumps({"nbformat": 4, "cells": cells}),
        },
    )
    page.goto("/search?q=penguin&view=pack")
    page.get_by_label("Budget").fill("5000000")
    expect(page.locator("#results .alert")).to_contain_text("budget")
    page.get_by_label("hits", exact=True).check()
    expect(page.locator(".hit")).to_have_count(2)
    expect(page.locator(".parts").first).to_contain_text("for its matching words")
    page.get_by_label("Paths").fill("nowhere, src")
    expect(page.locator("#results .alert")).to_contain_text("'nowhere'")
    page.get_by_role("link", name="src/zoo.py").click()
    expect(page.locator("#here")).to_be_in_viewport()
    expect(page.locator("#here")).to_have_attribute("data-line", "704")
    expect(page.locator("mark")).to_have_text(["feed_penguins"])
    expect(page.locator(".top")).not_to_contain_text("The hit is in")
    assert KEY not in page.content()

    page.goto("/search?q=penguin&until=2001-01-01")
    expect(page.get_by_text("No hits")).to_be_visible()
    page.get_by_label("To", exact=True).fill("")
    page.get_by_role("link", name="notes.ipynb, cell 2").click()
    expect(page.locator("#here")).to_have_text(f"penguin {MARKUP}")
    expect(page.locator(".top")).to_contain_text("The hit is in cell 2")
    assert_accessible(page)

    git(ws.root, "init", "-q")
    git(ws.root, "commit", "-qm", f"Melt the icebergs\n\n{MARKUP}", "--allow-empty")
    page.goto("/search?q=iceberg")
    page.get_by_role("link", name="commit").click()
    expect(page.locator("#here mark")).to_have_text("icebergs")
    expect(page.locator("#source")).to_contain_text(MARKUP)


def test_health_notices_a_changed_log_and_a_new_client(ws, page):
    ws.runs.start("Tamper with me")
    path = ws.root / ".anymo/events.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    page.goto("/health")
    log = page.get_by_role("region", name="The log")
    expect(log).to_contain_text("verified")
    expect(log.locator(".age")).to_contain_text("Checked")
    for word, verdict in ((b"Hamper", "a payload that was changed"), (b"Tamper", "verified")):
        with path.open("r+b") as file:  # Behind SQLite's back, which has that page in its cache.
            file.seek(file.read().index(b"amper with me") - 1)
            file.write(word)
        page.reload()
        expect(log).to_contain_text(verdict)
    change_payloads(ws, "Tamper")
    page.reload()
    assert "verified" not in log.inner_text()
    expect(log).to_contain_text("has a payload that was changed")
    run_json("connect", "cursor", "--yes", cwd=ws.root)
    expect(page.get_by_role("region", name="Connected clients")).to_contain_text("cursor")
