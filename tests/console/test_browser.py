"""An installed copy, in a real browser. No test may leave an error in the browser's console."""

import pytest
from console_support import console_for, live_in, press
from playwright.sync_api import expect
from support import run_json, write
from sync_support import part, values, waiting

MARKUP = '<img src=x onerror="alert(1)"><script>alert(1)</script>'


@pytest.fixture
def console(ws, installed, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed))
    with console_for(ws.root) as started:
        yield started


def test_approve_edit_reject_and_undo_are_one_key_each(ws, page):
    assert "token" not in page.url
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    for key in ("a", "b", "c"):
        run_json("memory", "save", key, f"value {key}", "--propose", cwd=ws.root)
    expect(page.locator(".decision")).to_have_count(3)
    press(page, "a", "Approved a")
    page.keyboard.press("e")
    page.keyboard.type(", as rare as ever\nEdited")
    press(page, "Control+Enter", "Approved b as you edited it")
    press(page, "r", "Rejected c")
    assert values(ws) == {"a": "value a", "b": "value b, as rare as ever\nEdited"}
    for count in (1, 2):
        page.keyboard.press("u")
        expect(page.locator(".decision")).to_have_count(count)
    assert values(ws) == {"a": "value a"} and waiting(ws) == [("b", "value b"), ("c", "value c")]
    expect(page.locator(".decision h3")).to_have_text(["b", "c"])
    expect(page.locator(".current h3")).to_have_text("b")
    page.keyboard.press("Shift+X")
    press(page, "Shift+A", "Approved 2 proposals")
    press(page, "u", "Undone: Approved 2 proposals")
    page.keyboard.press("j")
    page.keyboard.press("x")
    press(page, "Shift+R", "Rejected")
    assert len(waiting(ws)) == 1 and values(ws) == {"a": "value a"}


def test_no_card_slides_under_a_key(ws, page):
    first, _ = ws.memory.propose("a", "1"), ws.memory.propose("b", "2")
    ws.runs.start("task").append("approval.requested", {"approval_id": "1", "action": "rm -r x"})
    expect(page.locator(".decision")).to_have_count(3)
    ws.memory.reject(first.id)
    expect(page.locator(".decision")).to_have_count(2)
    expect(page.locator(".current")).to_have_count(0)
    page.wait_for_timeout(800)
    page.keyboard.press("j")
    press(page, "a", "Approved b")
    expect(page.locator(".current")).to_have_count(0)


def test_typing_a_double_click_or_a_card_off_the_screen_decides_nothing_more(ws, page):
    for n in range(15):
        ws.memory.propose(f"k{n}", "value")
    page.reload()
    page.keyboard.type("dear reader")
    page.wait_for_timeout(800)
    page.reload()
    page.evaluate("scrollTo(0, 1500)")
    page.keyboard.press("a")
    expect(page.locator(".current")).to_be_in_viewport()
    assert len(waiting(ws)) == 15
    page.locator(".decision").nth(1).get_by_role("button", name="Approve").first.click()
    expect(page.locator("#notice")).to_contain_text("Approved k1")
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    page.locator(".decision").nth(2).locator("summary").click()
    expect(page.locator("details[open]")).to_have_count(1)
    assert values(ws) == {"k1": "value"}


def test_an_edit_is_left_alone_and_kept_if_it_is_refused(ws, page, console):
    page.goto(f"{console.origin}/memory/{ws.memory.save('k', 'one').id}")
    page.keyboard.press("e")
    page.keyboard.type(" and mine")
    ws.memory.save("k", "theirs")
    page.wait_for_timeout(1500)
    press(page, "Control+Enter", "one and mine")
    expect(page.locator(".prose")).to_have_text("theirs")
    page.get_by_text("Forget…").click()
    page.get_by_role("button", name="Forget for good").click()
    expect(page.get_by_text("No memory yet")).to_be_visible()
    assert page.url.endswith("/memory") and not values(ws)


def test_a_replay_steps_and_a_live_run_follows_itself(ws, page):
    run, _, _ = live_in(ws)
    page.get_by_role("link", name="Runs").click()
    page.get_by_label("Status").select_option("completed")
    expect(page.locator(".list li")).to_have_count(1)
    page.get_by_role("link", name="Fix the session").click()
    page.get_by_role("link", name="Event replay").click()
    expect(page.locator(".state")).to_contain_text("10,800")
    with page.expect_download() as download:
        page.get_by_role("link", name="report.html", exact=True).click()
    assert download.value.suggested_filename == "report.html"
    run.append("note", {"text": "It goes on."})
    expect(page.locator("#event")).to_have_text("Event 19 of 19: note")
    page.locator("#event-4").click()
    expect(page.locator(".state")).to_contain_text("1,800")
    page.keyboard.press("j")
    expect(page.locator("#event")).to_have_text("Event 5 of 19: tool.called")
    run.append("note", {})
    expect(page.locator("#event")).to_have_text("Event 5 of 20: tool.called")


def test_search_answers_as_you_type(ws, page):
    live_in(ws)
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").press_sequentially("session cookie")
    expect(page.locator(".hit mark").first).to_contain_text("Extend the session cookie")
    page.get_by_role("searchbox").fill("postgres")
    page.get_by_label("memory").check()
    expect(page.locator(".hit h2")).to_have_text(["database"])
    ws.memory.save("replica", "Postgres, too")
    expect(page.locator(".hit")).to_have_count(2)
    ws.memory.forget("replica")
    expect(page.locator(".hit")).to_have_count(1)
    page.get_by_label("context pack").check()
    expect(page.locator("#results pre")).to_contain_text("Postgres 14")
    page.get_by_label("Budget").fill("1")
    expect(page.locator("#results")).to_contain_text("0 packets")


def every_page(ws):
    run, swarm, item = live_in(ws)
    yield from ("/", "/memory", f"/memory/{item.id}", "/prefix", "/runs", "/health")
    yield from ("/add", "/recall?task=postgres", "/review/stale")
    ws.user("ann").add("I moved to Hamburg")
    yield f"/review/users/{next(ws.users.internals.waiting()).token}"
    yield from (f"/runs/{run.id}", f"/runs/{swarm.id}", "/search", "/search?q=session+postgres")
    yield from ("/search?q=session&view=pack", f"/runs/{run.id}/events")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 340)])
def test_every_page_is_accessible_and_fits(ws, page, console, scheme, width):
    axe = part("node_modules/axe-core/axe.min.js").read_text("utf-8")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for path in every_page(ws):
        page.goto(console.origin + path)
        page.evaluate(axe)
        found = page.evaluate("axe.run()")["violations"]
        assert [(path, v["id"], v["nodes"][0]["html"]) for v in found] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_markup_stays_text_everywhere(ws, page, console):
    write(ws.root, {f"{MARKUP.replace('/', '')}.md": f"zebrabase {MARKUP}", "<b>.bin": b"\0"})
    markdown = "![a](http://127.0.0.1:1/a.png) [b](javascript:alert(1))\n\n|a|\n|-:|\n|b|"
    item = ws.memory.save(MARKUP, f"zebrabase {MARKUP} {markdown}", title=MARKUP + "!")
    run = ws.runs.start(MARKUP)
    run.append("tool.called", {"tool": MARKUP, "arguments": {MARKUP: "\u202e\ud800"}})
    run.append("approval.requested", {"approval_id": "1", "action": MARKUP})
    ws.memory.propose(MARKUP, f"</textarea>{MARKUP}", run_id=run.id)
    for path in ("/", "/memory", f"/memory/{item.id}", "/prefix", "/runs", f"/runs/{run.id}"):
        page.goto(console.origin + path)
        expect(page.locator("main")).to_contain_text("<img")
        assert not page.locator("main :is(img, script, [href^=javascript])").count()
        assert "\u202e" not in page.content()
    ws.user(MARKUP).memory.propose(MARKUP, MARKUP, title=f'">{MARKUP}', reason=MARKUP, when=MARKUP)
    user = next(ws.users.internals.waiting()).token
    for path in ("/review/users", f"/review/users/{user}", f"/recall?task={MARKUP}"):
        page.goto(console.origin + path)
        expect(page.locator("main")).to_contain_text("<img")
        assert not page.locator("main :is(img, script)").count()
    page.goto(f"{console.origin}/search?q=zebrabase+{MARKUP}")
    assert page.locator(".hit").count() > 1 and not page.locator("main :is(img, script)").count()
