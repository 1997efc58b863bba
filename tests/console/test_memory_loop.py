"""Reviewing, editing and undoing memory, in a real browser."""

import subprocess

from console_support import press
from playwright.sync_api import expect
from support import write
from sync_support import values, waiting


def click(within, name, notice):
    within.get_by_role("button", name=name).first.click()
    page = getattr(within, "page", within)
    expect(page.locator("#notice")).to_contain_text(notice)


def redo(page):
    button = page.get_by_role("button", name="Redo")
    button.click()
    expect(button).to_have_count(0)


def card(page, key):
    return page.locator(".decision").filter(has=page.get_by_role("heading", name=key, exact=True))


def double_click(page, button, notice):
    """The second click comes once the page has changed, as a slow hand's does."""
    button.click()
    expect(page.locator("#notice")).to_contain_text(notice)
    button.hover()
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.evaluate("fetch('/pulse').then(() => null)")
    assert not posts


def test_an_undo_takes_back_the_one_decision_that_it_names(ws, page, console):
    for key in "abc":
        ws.memory.propose(key, f"value {key}")
    page.reload()
    other_tab = page.context.new_page()
    other_tab.goto(console.origin)
    click(card(page, "a"), "Approve", "Approved a")
    other_tab.reload()
    click(card(other_tab, "b"), "Approve", "Approved b")
    other_tab.close()  # A tab that is behind another is drawn slowly.
    expect(page.locator("#undo")).to_contain_text("Approved b")
    click(page.locator("#notice"), "Undo", "Undone: Approved a")
    assert values(ws) == {"b": "value b"}
    redo(page)
    assert list(values(ws)) == ["a", "b"]
    double_click(page, page.locator("#undo button"), "Undone: Approved a")
    assert values(ws) == {"b": "value b"}

    page.goto(f"{console.origin}/memory/{ws.memory.save('b', 'newer').id}")
    double_click(page, page.get_by_role("button", name="Undo the latest"), "Took back")
    assert values(ws) == {"b": "value b"}
    redo(page)
    assert values(ws) == {"b": "newer"}
    click(page, "Remove", "Removed b")
    assert not values(ws)
    page.reload()
    click(page, "Restore this version", "Restored")
    assert values(ws) == {"b": "newer"}


def test_what_was_typed_is_approved_or_stays_in_its_editor(ws, page, console):
    ws.memory.propose("a", "value a")
    ws.memory.propose("b", "value b", description="About b")
    page.reload()
    editor = card(page, "b")
    editor.locator("summary").click()
    editor.get_by_label("Value").fill("as typed")
    editor.get_by_label("Title").fill("The title")
    editor.get_by_label("Description").fill("")
    editor.get_by_label("Files").fill("db/**\n\n" + "x" * 400)
    editor.get_by_label("Pin it").check()
    press(page, "Control+Enter", "over the limit")
    expect(editor.get_by_label("Value")).to_have_value("as typed")
    editor.get_by_label("Files").fill("db/**\n\nsrc/*.sql")
    page.get_by_label("All on this page").check()
    click(page, "Approve selected", "Approved 2 proposals, 1 as you edited.")
    expect(page.locator(".notice")).to_have_count(1)
    item = ws.memory.get("b")
    assert (item.value, item.title, item.description) == ("as typed", "The title", "")
    assert item.triggers == {"always": True, "paths": ("db/**", "src/*.sql")}
    press(page, "u", "Undone")
    redo(page)
    assert ws.memory.get("b").says_the_same_as(item)
    press(page, "u", "Undone")
    assert not values(ws)
    expect(editor.get_by_label("Value")).to_have_value("as typed")
    expect(editor.get_by_label("Pin it")).to_be_checked()
    editor.get_by_label("Store").select_option("personal")
    click(editor, "Approve my version", "Approved b as you edited it")
    assert waiting(ws) == [("a", "value a")] and not values(ws)

    page.goto(f"{console.origin}/memory")
    page.get_by_role("link", name="b", exact=True).click()
    expect(page.locator(".top")).to_contain_text("personal")
    page.wait_for_load_state()  # The text can be there before the script that takes keys.
    page.keyboard.press("e")
    page.get_by_label("Store").select_option("project")
    press(page, "Control+Enter", "Moved to the project store")
    assert ws.memory.get("b").title == "The title"
    page.keyboard.press("e")
    page.keyboard.type(" and mine")
    ws.memory.save("b", "theirs")
    press(page, "Control+Enter", "has changed since it was shown")
    expect(page.get_by_role("textbox", name="Value")).to_have_value("as typed and mine")
    press(page, "Control+Enter", "Saved.")
    assert values(ws) == {"b": "as typed and mine"}


def test_rivals_are_shown_side_by_side_and_never_approved_together(ws, page):
    ws.memory.save("installer", "Use npm to install packages")
    run = ws.runs.start("task")
    said = "Slow again. From now on, use pnpm instead of npm to install packages."
    (learned,) = ws.memory.learn(said, run.id, run.append("message", {"text": said}).seq)
    for port in ("3000", "8080"):
        ws.memory.propose("port", port, reason="Needed twice")
    page.reload()
    expect(card(page, learned.key).locator(".beside")).to_contain_text("Use npm to install")
    click(page, "Replace installer", "in place of installer")
    press(page, "u", "Undone")
    assert list(values(ws)) == ["installer"]
    redo(page)
    assert list(values(ws)) == [learned.key]
    page.get_by_label("All on this page").check()
    click(page, "Approve selected", "Left 2 rivals for port")
    expect(page.locator(".beside pre")).to_have_text(["8080", "3000"])
    expect(card(page, "port").first).to_contain_text("Needed twice")
    assert len(waiting(ws)) == 2


def test_a_memory_is_added_found_shared_given_and_settled(ws, page, console):
    subprocess.run(["git", "init", "-q", ws.root], check=True)
    write(ws.root, {"db/schema.sql": "select 1", "db/seed.sql": "select 2"})
    page.get_by_role("link", name="Memory").click()
    expect(page.locator("main")).to_contain_text("0 approved items")
    ws.memory.save("seeds", "Seeds are in db/seed.sql")
    expect(page.locator("main")).to_contain_text("1 approved item")
    page.get_by_role("link", name="Add a memory").click()
    page.get_by_label("Key", exact=True).fill("seeds")
    page.get_by_role("textbox", name="Value").fill("Über die Straße: db/schema.sql")
    page.get_by_label("Commands").fill("make migrate")
    press(page, "Control+Enter", "already has a value")
    page.get_by_label("Key", exact=True).fill("schema")
    press(page, "Control+Enter", "Saved.")
    click(page, "Share through git", "Wrote .agents/memory/")
    (shared,) = (ws.root / ".agents/memory").glob("*schema*")
    click(page, "Stop sharing", "Deleted")
    assert not shared.exists()

    page.goto(f"{console.origin}/memory")
    page.get_by_label("Key or words").fill("STRASSE über MIGR")
    expect(page.locator(".list a")).to_have_text(["schema"])
    page.get_by_label("Key or words").fill("no such & words")
    page.get_by_role("link", name="search the text").click()
    expect(page.locator("#q")).to_have_value("no such & words")

    ws.memory.save("tone", "Be brief", always=True)
    page.goto(f"{console.origin}/recall")
    page.get_by_label("A command").fill("make migrate -j2")
    expect(page.locator(".list li").first).to_contain_text("make migrate")
    expect(page.locator("#results")).to_contain_text("3 items would be given at the start of any")

    for name in ("schema.sql", "seed.sql"):
        (ws.root / "db" / name).unlink()
    page.goto(f"{console.origin}/review/stale")
    expect(card(page, "schema")).to_contain_text("db/schema.sql is gone")
    click(card(page, "schema"), "Keep as it is", "Kept")
    press(page, "r", "Removed seeds")
    press(page, "u", "Took back")
    page.keyboard.press("e")
    page.get_by_role("textbox", name="Value").fill("There are no seeds")
    press(page, "Control+Enter", "Saved")
    expect(page.get_by_text("Nothing is stale")).to_be_visible()
    assert not ws.memory.check().stale and len(values(ws)) == 3
