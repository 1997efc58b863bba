import time

import pytest

from anymo.memory.anchors.mentions import MOST_MENTIONS, mentions_in
from anymo.memory.anchors.records import may_cite
from anymo.memory.anchors.scripts import scripts_in
from anymo.memory.anchors.source_code import Use, is_code, use_of
from anymo.memory.items import Content


def names(value):
    item = Content(key="k", value=value)
    found = {(a.kind, a.name) for mention in mentions_in(item) for a in mention.values()}
    assert may_cite(item) or not found
    return found


@pytest.mark.parametrize(
    ("text", "kind", "name"),
    [
        ("See src/cart.py.", "path", "src/cart.py"),
        ("See ./src/cart.py:12", "path", "src/cart.py"),
        ("See **src/cart.py** first", "path", "src/cart.py"),
        ("See [the guide](docs/guide.md#top)", "path", "docs/guide.md"),
        ("Routes are in app/[id]/page.tsx", "path", "app/[id]/page.tsx"),
        ("All of db/migrations/ is kept", "path", "db/migrations"),
        ("Edit the Dockerfile", "path", "Dockerfile"),
        ("Copy .env.example", "path", ".env.example"),
        ("Keep `docs` short", "path", "docs"),
        ("Import shop.billing.tax", "module", "shop.billing.tax"),
        ("Tests are tests/**/test_*.py", "glob", "tests/**/test_*.py"),
        ("Call apply_discount first", "definition", "apply_discount"),
        ("Call total() first", "definition", "total"),
        ("Call `total` first", "definition", "total"),
        ("Call `Cart.total(items)`", "definition", "total"),
        ("Call `cart::total`", "definition", "total"),
        ("Run tests/test_cart.py::test_total", "definition", "test_total"),
        ("Use the PaymentGateway", "definition", "PaymentGateway"),
        ("Use `größe_berechnen`", "definition", "größe_berechnen"),
        ("Set SHOP_DEBUG=1", "word", "SHOP_DEBUG"),
        ("Run npm run test:unit.", "package script", "test:unit"),
        ("Run `pnpm --filter web build`", "package script", "build"),
        ("Run `make -j4 DEBUG=1 format-fix`", "make target", "format-fix"),
        ("Run the seed script", "package script", "seed"),
        ("Run mise run lint-fix", "task", "lint-fix"),
    ],
)
def test_a_name_is_found(text, kind, name):
    assert (kind, name) in names(text)


@pytest.mark.parametrize(
    "text",
    [
        "The total must be right, e",
        "We ship from `main`",
        "See https://example.com/src/cart.py",
        "Never commit *.log",
        "It is in ~/notes/cart.md",
    ],
)
def test_other_words_are_not_names(text):
    assert names(text) == set()


@pytest.mark.parametrize(
    "piece", ["a", "a/", "`", "{a", "/[", "make ", "npm -a ", "a_", "*", "://", "a.", "a-", "a:"]
)
def test_any_text_is_read_quickly(piece):
    started = time.process_time()
    assert len(mentions_in(Content(key="k", value=piece * 300_000))) <= MOST_MENTIONS
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    ("line", "use"),
    [
        ("    async def total(self):", Use.DEFINES),
        ("export default async function total() {", Use.DEFINES),
        ("export const total = (cart) => 1", Use.DEFINES),
        ("func (c *Cart) total() int {", Use.DEFINES),
        ("pub(crate) fn total<T>(cart: T) {", Use.DEFINES),
        ("  public static int total(Cart cart) throws Error {", Use.DEFINES),
        ("total = 3", Use.DEFINES),
        ("from shop import sum as total", Use.MAY_DEFINE),
        ("    total = staticmethod(sum)", Use.MAY_DEFINE),
        ("  private async total(", Use.DEFINES),
        ("  async total(", Use.MAY_DEFINE),
        ("    return total(cart)", Use.USES),
        ("    assert total(cart) == 3", Use.USES),
        ("from shop import total", Use.USES),
        ("  if (total(cart)) {", Use.USES),
        ("# def total(cart):", Use.NONE),
        ("x = 1  // total", Use.NONE),
        ("def subtotal(total_cost):", Use.NONE),
    ],
)
def test_what_a_line_does_with_a_name(line, use):
    assert use_of(b"total", "a.x", f"\n{line}\r\n".encode(), Use.DEFINES)[0] == use


def test_only_code_shows_what_a_project_has():
    assert all(
        map(is_code, ["a.py", "CMakeLists.txt", "bin/run", "src/history.py", "a/rules/b.go"])
    )
    others = ["AGENTS.md", "CHANGELOG", "a/NEWS", ".cursorrules", ".cursor/rules/a", "a.py.orig"]
    assert not any(map(is_code, others))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("package.json", '\ufeff{"scripts": {"ship": "x"}, "dependencies": {"other": "1"}}'),
        ("Makefile", ".PHONY: other\nother := 1\nall ship: other\n\techo other: x\n"),
        ("justfile", "other := 'x'\n@ship target='a': other\n  other: x\n"),
        ("Taskfile.yml", "tasks:\n  ship:\n    cmds: [other]\n"),
        ("mise.toml", '[tasks.deploy]\nalias = "ship"\nrun = "other"\n'),
        ("pyproject.toml", '[tool.poe.tasks]\nship = "other"\n'),
        ("Rakefile", "task :ship => :other do\nend\n"),
        ("mise-tasks/ship.sh", "other"),
    ],
)
def test_the_scripts_of_a_file(path, text):
    scripts = scripts_in(path, text.encode())
    assert "ship" in scripts and "other" not in scripts
