import json
import os
import shutil
import sys
import time

import pytest
from git_support import Person, bytes_under, commit, git, repository
from recall_support import Conversation, crowd
from support import write

from anymo import Workspace
from anymo.errors import RefusedError
from anymo.memory.anchors import recording

BILLING = "def apply_discount(cart):\n    return cart * 0.9\n\n\ndef add_tax(cart):\n    return 1\n"
RENAMED = BILLING.replace("apply_discount", "reduce_price")
FILES = {
    "shop/billing.py": BILLING,
    "db/schema.sql": "CREATE TABLE carts (id int);\n",
    "package.json": '{\n"scripts": {\n"lint": "eslint",\n"seed": "node seed.js"\n}}',
    "Makefile": "migrate:\n\techo up\n",
    ".gitignore": "dist/\n__pycache__/\n",
}
RULE = "Prices go through `apply_discount`."
MARK = "possibly stale: apply_discount is gone"


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", FILES)


def stale(ws):
    return {each.key: list(each.missing) for each in ws.memory.check().stale}


def renames(ws):
    return {old: new for each in ws.memory.check().stale for old, new in each.renames.items()}


def rename(root):
    write(root, {"shop/billing.py": RENAMED})


def delete_views(root):
    for name in ("anchors.db", "memory.db"):
        (root / ".anymo" / name).unlink(missing_ok=True)


@pytest.mark.parametrize("state", ["on disk", "committed", "without views", "outside git"])
def test_renaming_a_function_marks_that_memory_and_no_other(ws, root, state):
    if state == "outside git":
        shutil.rmtree(root / ".git")
    ws.memory.save("price", RULE)
    ws.memory.save("tax", "add_tax() in shop/billing.py comes last. Then `make migrate`.")
    ws.memory.save("never", "Do not add legacy_total() or src/old.py.")
    assert stale(ws) == {}
    rename(root)
    if state in ("committed", "without views"):
        commit(root)
    if state == "without views":
        delete_views(root)
    start = Person(root).hook()
    assert f"- price ({MARK} from the project): {RULE}" in start and start.count("stale") == 1
    assert stale(ws) == {"price": ["apply_discount"]}
    assert renames(ws) == {"apply_discount": "reduce_price"}
    write(root, {"shop/billing.py": BILLING})
    if state == "without views":  # Nothing says which file to watch.
        commit(root)
    assert "stale" not in Person(root).hook()


def test_no_mention_keeps_a_deleted_function_alive(ws, root):
    ws.memory.save("price", RULE)
    ws.memory.share("price")
    mentions = dict.fromkeys(["CLAUDE.md", "CHANGELOG", ".cursorrules", "docs/a.rst"], BILLING)
    leftovers = {"a.py": "# apply_discount\nprint(apply_discount(1))", "dist/b.py": BILLING}
    git(root, "worktree", "add", "-q", "nested")
    commit(root, {"shop/billing.py": "def add_tax(cart):\n    return 1\n", **mentions, **leftovers})
    assert stale(ws) == {"price": ["apply_discount"]} and renames(ws) == {}


def test_a_function_that_moves_or_changes_its_form_is_still_there(ws, root):
    ws.memory.save("price", RULE)
    write(root, {"shop/billing.py": "", "new/prices.py": "from x import y as apply_discount"})
    assert "stale" not in Person(root).hook() and stale(ws) == {}


def test_a_name_that_comes_later_or_is_ignored_is_no_anchor(ws, root):
    write(root, {"dist/app.js": "function buildAll() {}"})
    ws.memory.save("later", "Write later_total() in shop/later.py. dist/app.js has buildAll().")
    commit(root, {"shop/later.py": "def later_total(): ..."})
    assert stale(ws) == {}
    (root / "shop/later.py").unlink()
    shutil.rmtree(root / "dist")
    assert stale(ws) == {}


def test_what_is_not_committed_yet_is_an_anchor(ws, root):
    write(root, {"shop/new.py": "def round_up(price):\n    return price + 1\n"})
    ws.memory.save("round", "Use round_up.")
    write(
        root,
        {"shop/new.py": "def other(price):\n    ...\ndef ceil(price):\n    return price + 1\n"},
    )
    assert renames(ws) == {"round_up": "ceil"}


@pytest.mark.parametrize("state", ["on disk", "staged", "committed", "without views"])
def test_paths_and_scripts_with_their_new_names(ws, root, state):
    ws.memory.save("file", "Tables are in db/schema.sql")
    ws.memory.save("glob", "Migrations can be undone", paths=["db/**", "never/**"])
    ws.memory.save("npm", "Run npm run seed, and then npm run lint")
    ws.memory.save("make", "Back up first", commands=["make migrate"])
    (root / "db").rename(root / "sql")
    write(root, {"db/__pycache__/a.pyc": "", "Makefile": "upgrade:\n\techo up\n"})
    write(root, {"package.json": FILES["package.json"].replace('"seed"', '"db:fill"')})
    if state != "on disk":
        git(root, "add", "-A") if state == "staged" else commit(root)
    if state == "without views":
        delete_views(root)
    new = {"db/schema.sql": "sql/schema.sql", "db/**": "sql/**", "seed": "db:fill"}
    assert renames(ws) == new | {"migrate": "upgrade"}
    assert list(stale(ws)) == ["file", "glob", "make", "npm"]


def test_a_path_may_start_in_the_folder_of_the_item(ws, root):
    commit(root, {"web/src/main.ts": "a", "api/src/main.ts": "b"})
    ws.memory.save("web", "It starts in src/main.ts", paths=["web/**"])
    ws.memory.save("any", "It starts in src/main.ts")
    commit(root, {"web/index.ts": "c"})
    (root / "web/src/main.ts").unlink()
    assert stale(ws) == {"web": ["src/main.ts"]}


def test_every_way_in_records_anchors(root, tmp_path):
    shutil.rmtree(root / ".git")
    write(tmp_path, {"notes/imported.md": RULE})
    with Workspace.open(root) as ws:
        ws.memory.approve(ws.memory.propose("approved", f"1 {RULE}").id)
        ws.memory.approve(ws.memory.propose("edited", "Later").id, value=f"2 {RULE}")
        ws.memory.import_folder(tmp_path / "notes", approve=True)
        ws.internals.memory.key_value(approve=True).write({("project", "adapter"): RULE})
        write(root, {".anymo/config.toml": "[memory]\ntrust_file_edits = true\n"})
        write(root, {".anymo/memory/user/by-hand.md": RULE})
        waiting = ws.memory.propose("too-late", f"3 {RULE}")
        rename(root)
        ws.memory.approve(waiting.id)
        assert len(stale(ws)) == 5 and "too-late" not in stale(ws)


def test_only_a_new_value_is_anchored_anew(ws, root):
    ws.memory.save("price", RULE)
    rename(root)
    ws.memory.save("price", RULE, always=True)
    assert stale(ws) == {"price": ["apply_discount"]}
    ws.memory.save("price", "Do not bring `apply_discount` back.")
    assert stale(ws) == {}
    ws.memory.undo("price")
    assert stale(ws) == {"price": ["apply_discount"]}


def test_history_tells_what_a_save_had_no_time_for(ws, root, monkeypatch):
    monkeypatch.setattr(recording, "_SECONDS", -1)
    ws.memory.save("price", RULE + " Not legacy_total().")
    rename(root)
    assert MARK in Person(root).hook()
    assert stale(ws) == {"price": ["apply_discount"]}


def test_history_tells_the_anchors_of_an_item_from_another_machine(ws, root, tmp_path):
    (tmp_path / "other").mkdir()
    with Workspace.open(tmp_path / "other") as other:
        other.memory.save("price", RULE)
        bundle = other.internals.memory.replica().export()
    time.sleep(1)
    commit(root, {"shop/billing.py": RENAMED})
    ws.internals.memory.replica().merge(bundle)
    assert stale(ws) == {"price": ["apply_discount"]}


def test_the_log_holds_no_name_and_forgetting_leaves_none(ws, root):
    write(root, {"zebra_plan.py": "def zebra_merger(): ..."})
    ws.memory.save("secret", "zebra_merger() is in zebra_plan.py")
    (root / "zebra_plan.py").unlink()
    assert ws.memory.keep("secret") == ["zebra_merger", "zebra_plan.py"]
    _, anchored, kept = ws.internals.log.read("memory")
    assert (anchored.type, kept.type) == ("memory.anchored", "memory.kept")
    assert "zebra" not in json.dumps([anchored.payload, kept.payload])
    assert ws.memory.forget("secret").complete
    assert b"zebra" not in bytes_under(root / ".anymo") + bytes_under(root / ".git/anymo")


def test_a_personal_item_is_never_marked(root):
    with Workspace.open(root, personal=True) as ws:
        ws.memory.save("price", RULE, personal=True)
        rename(root)
        assert stale(ws) == {} and [each.missing for each in ws.recall("")] == [()]


def test_each_worktree_is_checked_against_its_own_files(ws, root, tmp_path):
    ws.memory.save("price", RULE)
    git(root, "worktree", "add", "-q", tmp_path / "branch")
    rename(tmp_path / "branch")
    for _ in range(2):
        assert MARK in Person(tmp_path / "branch").hook()
        assert "stale" not in Person(root).hook()


def test_a_sparse_checkout_has_lost_nothing(ws, root):
    ws.memory.save("price", RULE + " See db/schema.sql")
    git(root, "sparse-checkout", "set", "other")
    result = ws.memory.check()
    assert result.stale == [] and "sparse" in result.notices[0]


def test_odd_files_and_a_damaged_cache_stop_nothing(ws, root, tmp_path):
    ws.memory.save("price", RULE)
    write(tmp_path, {"outside.py": BILLING})
    (root / "link.py").symlink_to(tmp_path / "outside.py")
    os.mkfifo(root / "pipe.py")
    write(root, {os.fsdecode(b"\xff.py"): "x", "package.json": "[", ".anymo/anchors.db": "x" * 999})
    rename(root)
    assert MARK in Person(root).hook() and stale(ws) == {"price": ["apply_discount"]}


def test_every_moment_of_recall_has_the_mark_and_the_prefix_has_none(ws, root):
    ws.memory.save("pinned", RULE, always=True)
    ws.memory.save("file", RULE, paths=["shop/**"])
    ws.memory.save("words", "Vouchers and coupons are redeemed by apply_discount()")
    crowd(ws)
    run = ws.runs.start("a task")
    prefix = ws.prefix(run.id)
    rename(root)
    talk = Conversation(ws)
    start = talk.start()
    assert f"pinned ({MARK}" in start and len(start) <= 10_000
    assert f"file (for shop/**; {MARK}" in talk.read("shop/billing.py")
    assert f"words ({MARK}" in talk.prompt("How are vouchers and coupons redeemed?")
    assert MARK in talk.send("SubagentStart", agent_id="a")
    assert f"pinned is {MARK}" in Person(root).run("recall").stdout
    assert ws.prefix(run.id) == prefix and "stale" not in ws.prefix()


def test_a_hook_starts_no_git_and_loads_no_search_while_nothing_changes(ws, root, tmp_path):
    ws.memory.save("price", RULE)
    ws.memory.save("tax", "add_tax() is in shop/billing.py. Run `make migrate`.", paths=["db/**"])
    rename(root)
    time.sleep(0.1)
    ws.memory.check()
    write(tmp_path, {"bin/git": f"#!/bin/sh\necho >> {tmp_path}/started\n"})
    (tmp_path / "bin/git").chmod(0o755)
    env = {"PATH": str(tmp_path / "bin"), "PYTHONPROFILEIMPORTTIME": "1"}
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(root)})
    done = Person(root).run("hook", input=event, env=env)
    assert MARK in done.stdout and "anchors.survey" not in done.stderr
    write(root, {"Makefile": FILES["Makefile"] + "other:\n"})
    assert Person(root).hook(env={"PATH": env["PATH"]}).count("stale") == 1
    assert not (tmp_path / "started").exists()


def test_a_hook_marks_in_time_when_git_hangs(ws, root, tmp_path):
    ws.memory.save("price", RULE)
    rename(root)
    write(tmp_path, {"bin/git": f"#!{sys.executable}\nimport time\ntime.sleep(60)\n"})
    (tmp_path / "bin/git").chmod(0o755)
    started = time.monotonic()
    assert MARK in Person(root).hook(env={"PATH": str(tmp_path / "bin")})
    assert time.monotonic() - started < 20


def test_check_prints_text_as_text_and_exits_with_one(root):
    owner = Person(root)
    owner.save("pri\x1b[2Jce", RULE, "--allow-threat")
    assert owner.json("memory", "check") == {"stale": [], "checked": 1, "notices": []}
    rename(root)
    done = owner.run("memory", "check")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert "! apply_discount is gone, and is probably reduce_price now" in done.stdout


def test_review_keeps_edits_and_removes_after_the_proposals(ws, root, tmp_path):
    ws.memory.save("a-keep", RULE + " Then add_tax().")
    ws.memory.save("b-edit", RULE, paths=["db/**"])
    ws.memory.save("c-remove", RULE)
    ws.memory.save("d-skip", RULE)
    ws.memory.propose("new", "A fact")
    rename(root)
    (root / "db").rename(root / "sql")
    edit = "t = p.read_text().replace('apply_discount', 'reduce_price').replace('db/', 'sql/')"
    script = f"import sys, pathlib\np = pathlib.Path(sys.argv[1])\n{edit}\np.write_text(t)"
    write(tmp_path, {"editor.py": script})
    owner = Person(root)
    assert len(owner.json("memory", "review")["stale"]) == 4
    assert "stale" not in owner.run("memory", "review", input="q\n").stdout
    env = {"VISUAL": f'"{sys.executable}" {tmp_path}/editor.py'}
    done = owner.run("memory", "review", input="a\nk\ne\nremove\ns\n", env=env)
    assert "1 approved, 1 kept, 1 edited, 1 removed, 1 skipped." in done.stdout
    assert ws.memory.get("b-edit").paths == ("sql/**",) and ws.memory.get("c-remove") is None
    delete_views(root)
    ws.memory.save("a-keep", RULE + " Then add_tax().", always=True)
    assert stale(ws) == {"d-skip": ["apply_discount"]}
    assert ws.memory.undo("c-remove").value == RULE
    write(root, {"shop/billing.py": ""})
    assert stale(ws)["a-keep"] == ["add_tax"] and stale(ws)["b-edit"] == ["reduce_price"]


@pytest.fixture
def clone(root, tmp_path):
    commit(root, {".agents/memory/price.md": RULE, ".agents/memory/tax.md": "Use add_tax()"})
    commit(root, {"shop/billing.py": RENAMED})
    commit(root, {".agents/memory/old.md": "We once had apply_discount()"})
    git(tmp_path, "clone", "-q", root, "clone")
    return Person(tmp_path / "clone")


def test_ci_checks_the_shared_files_of_a_fresh_clone(clone):
    done = clone.run("memory", "check", "--json")
    (found,) = json.loads(done.stdout)["stale"]
    assert done.returncode == 1 and not (clone.root / ".anymo").exists()
    assert (found["key"], found["renames"]) == ("price", {"apply_discount": "reduce_price"})
    assert "price" not in clone.run("memory", "check", env={"ANYMO_ACTOR": "agent"}).stdout
    git(clone.root, "mv", ".agents/memory/price.md", ".agents/memory/prices.md")
    commit(clone.root)
    assert clone.run("memory", "check").returncode == 1
    commit(clone.root, {".agents/memory/prices.md": "Use reduce_price()"})
    assert clone.json("memory", "check") == {"stale": [], "checked": 3, "notices": []}


def test_a_shallow_clone_says_that_it_cannot_tell(clone, root, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", root.as_uri(), "shallow")
    assert "shallow" in Person(tmp_path / "shallow").json("memory", "check")["notices"][0]


@pytest.mark.parametrize("answer", ["keep", "remove", "edit"])
def test_a_shared_item_is_marked_and_can_be_settled(clone, tmp_path, answer):
    clone.run("init")
    clone.run("trust", "--yes")
    # A hook gives up on a slow look at history, which a busy machine can cause.
    assert any(clone.hook().count(MARK) == 1 for _ in range(5))
    write(tmp_path, {"editor.py": "import sys\nopen(sys.argv[1], 'w').write('Use reduce_price()')"})
    env = {"VISUAL": f'"{sys.executable}" {tmp_path}/editor.py'}
    clone.run("memory", "review", input=answer, env=env)
    assert "stale" not in clone.hook() and clone.json("memory", "check")["stale"] == []
    file = clone.root / ".agents/memory/price.md"
    assert not file.exists() if answer == "remove" else clone.values()["price"] in file.read_text()


def test_an_agent_cannot_keep(ws, root, monkeypatch):
    ws.memory.save("price", RULE)
    rename(root)
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    with pytest.raises(RefusedError):
        ws.memory.keep("price")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_code_reads_the_same_however_it_was_saved(ws, root, encoding):
    ws.memory.save("price", RULE)
    ws.memory.save("seed", "Start with `npm run seed`")
    for name in ("shop/billing.py", "package.json"):
        (root / name).write_text(FILES[name], encoding, newline="\r\n")
    assert stale(ws) == {}
    (root / "shop/billing.py").write_text(RENAMED, encoding, newline="\r\n")
    assert stale(ws) == {"price": ["apply_discount"]}


@pytest.mark.parametrize(
    ("rule", "file", "code", "name"),
    [
        ("Call `Total()`", "Cart.cs", "    public int Total(int tax)\n    {\n", "Total"),
        ("Call `total()`", "Cart.java", "    private int total(\n      int tax) {\n", "total"),
        ("Requests go through HTTPClient", "web.py", "class HTTPClient:\n", "HTTPClient"),
    ],
)
def test_more_ways_to_define_and_cite_a_name(ws, root, rule, file, code, name):
    commit(root, {file: code})
    ws.memory.save("rule", rule)
    write(root, {file: code.replace(name, "Other")})
    assert renames(ws) == {name: "Other"}


def test_a_python_call_on_several_lines_defines_nothing(ws, root):
    ws.memory.save("price", RULE)
    write(root, {"shop/cart.py": "def pay():\n    apply_discount(\n        1,\n    )\n"})
    rename(root)
    assert stale(ws) == {"price": ["apply_discount"]}


def test_an_imported_rule_is_stale_until_its_file_stops_citing_the_name(ws, root):
    def edit(text):
        write(root, {"CLAUDE.md": text})
        ws.memory.import_folder(root)
        ws.memory.decide([each.item.id for each in ws.memory.pending()], approve=True)

    text = f"## Money\n- {RULE}\n- Always call `add_tax` last\n"
    edit(text)
    rename(root)
    assert "money/prices-go-through-apply  from CLAUDE.md" in (
        Person(root).run("memory", "check").stdout
    )
    edit(text.replace("Money", "Billing"))
    assert stale(ws) == {"money/prices-go-through-apply": ["apply_discount"]}
    edit(text.replace("apply_discount", "reduce_price"))
    assert stale(ws) == {}
