import pytest
from support import paths, write

from anymo.search.intents import is_a_task, is_about_the_past
from anymo.search.planner import plan
from anymo.search.text.definitions import defined_names


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Fix the retry loop", "task"),
        ("please add a column", "task"),
        ("fix(http): trim folded headers", "task"),
        ("parser: empty input", "task"),
        ("Why was the retry loop changed?", "past"),
        ("who removed the cache", "past"),
        ("add_column", None),
        ("update method", None),
        ("address of the client", None),
        ("use a proxy or not?", None),
        ("how does a transaction commit", None),
        ("redirect history", None),
        ("timeout of 1000000", None),
    ],
)
def test_a_query_is_a_task_or_about_the_past_or_neither(text, kind):
    (query,) = plan(text, "fast", {}).subqueries
    assert (is_a_task(query), is_about_the_past(query)) == (kind == "task", kind == "past")


def test_a_task_is_not_led_by_its_verb(root, ws):
    write(root, {"a.py": "# prevent, prevent\nx = 1", "b.py": "# floats\ny = 1", "c.py": "floats"})
    assert paths(ws.query("prevent huge floats"))[-1] == "a.py"


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("std::shared_ptr<logger> registry::get(const std::string &name) {", ["get"]),
        ("int\nparse_query(const char *text,\n    unsigned flags)\n{", ["parse_query"]),
        ("const char **names_of(int x) {", ["names_of"]),
        ("  STATUS_CODES = {", ["STATUS_CODES"]),
        ("    private static final int MAX_DEPTH = 3;", ["MAX_DEPTH"]),
        ("pub(crate) const MAX_BUF: usize = 3;", ["MAX_BUF"]),
        ("pub mod client;", ["client"]),
        ("  attr_reader :thread", ["thread"]),
        ("  defp walk(x) do", ["walk"]),
        ("  call(a,\n b);\n {", []),
        ("  MAX_DEPTH == 3", []),
        ("    let total = 3", []),
    ],
)
def test_definitions_are_found_in_many_languages(code, names):
    assert defined_names(code) == names
