import pytest
from msgspec.structs import replace
from support import paths, run, run_json, write

from anymo.cli.hit_format import format_hits
from anymo.context.packs import WEAK_PACK, packet_of
from anymo.search.hits import MOST_OTHER_LINES, WEAK_ANSWER

SCAN = {"anymo.project.toml": '[search]\nengine = "scan"\n'}
BOTH_ENGINES = pytest.mark.parametrize("settings", [{}, SCAN], ids=["fts5", "scan"])
OFF_TOPIC = "how does the kafka consumer rebalance partitions"
STREAMS = {f"stream{n}.py": f"# The stream {n} is consumed.\n" + "pass\n" * 80 for n in range(12)}


def spread(lines):
    """A file with each of the lines in a passage of its own: on lines 1, 101, 201 and so on."""
    return "".join(line + "\n" + "filler = 1\n" * 99 for line in lines)


def matching_lines(hit):
    return sorted(
        [*hit.other_lines, *(n for n in range(hit.lines[0], hit.lines[1] + 1) if n % 100 == 1)]
    )


@BOTH_ENGINES
def test_stray_words_give_weak_hits_and_a_small_pack_that_says_so(ws, root, settings):
    write(root, STREAMS | settings)
    hits = ws.query(OFF_TOPIC)
    assert len(hits) == 10 and all(hit.weak for hit in hits)
    pack = ws.context_pack(OFF_TOPIC)
    assert pack.weak and pack.to_dict()["weak"] and pack.text.startswith(WEAK_PACK)
    assert pack.packets and pack.tokens < 350
    for budget in range(0, 120, 7):
        assert ws.context_pack(OFF_TOPIC, budget=budget).tokens <= budget
    on_topic = ws.context_pack("is the stream consumed")
    assert not on_topic.weak and len(set(paths(on_topic.packets))) == 12


def test_a_pack_stops_where_only_a_part_of_a_name_is_left(ws, root):
    write(root, STREAMS | {"codec.py": "def decode_stream_header(data): ..."})
    assert [hit.weak for hit in ws.query("decode_stream_header")][:2] == [False, True]
    assert paths(ws.context_pack("decode_stream_header").packets) == ["codec.py"]


def test_a_part_of_a_deep_question_a_speaker_and_punctuation_are_enough(ws, root):
    write(root, STREAMS | {"a.md": "Quorum reads.", "b.js": "x => y"})
    for mode, expected in (("balanced", []), ("deep", ["a.md"])):
        hits = ws.query(f"{OFF_TOPIC}? what is a quorum", mode=mode, max_results=20)
        assert [hit.path for hit in hits if not hit.weak] == expected
    assert not ws.query("=>")[0].weak
    ws.runs.start("A talk").append("message", {"speaker": "Marta", "text": "I bought a kayak"})
    assert not ws.query("Which colour has the kayak that Marta owns?")[0].weak
    assert ws.query("Which colour has the kayak that Piotr owns?")[0].weak


def test_the_command_says_that_an_answer_is_weak(ws, root):
    write(root, STREAMS)
    done = run("query", OFF_TOPIC, cwd=root)
    assert " code weak " in done.stdout and WEAK_ANSWER in done.stderr
    found = run_json("query", OFF_TOPIC, cwd=root)
    assert found["weak"] and found["results"][0]["weak"]


@BOTH_ENGINES
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("load_user", [1, 101, 401]),
        ("who calls load_user()?", [1, 101, 401]),
        ("who calls zebra", [501, 601]),
        ("zebra filler", [501, 601]),
        ("a->b", [701, 801]),
    ],
)
def test_a_hit_lists_the_other_lines_that_match(ws, root, settings, query, expected):
    lines = ["def load_user():", "load_user()", "load_users(), load(user)", "reload_user_id()"]
    lines += ["x.loadUser()", "zebra()", "call(zebra)", "a->b", "(a->b)", "call(a, b)"]
    write(root, {"a.py": spread(lines)} | settings)
    (hit,) = ws.query(query)
    assert matching_lines(hit) == expected and len(hit.other_lines) == len(expected) - 1
    assert hit.to_dict()["other_lines"] == list(hit.other_lines)


def test_other_lines_come_from_the_whole_file_up_to_a_limit(ws, root):
    write(root, {"some.py": spread(["ping()"] * 30), "many.py": spread(["ping()"] * 70)})
    hits = {hit.path: hit for hit in ws.query("ping")}
    assert matching_lines(hits["some.py"]) == list(range(1, 3000, 100))
    assert len(hits["many.py"].other_lines) == MOST_OTHER_LINES
    assert "(at most 50 are listed)" in format_hits([hits["many.py"]], "ping", "fast")


def test_the_terminal_lists_the_passages_lines_that_it_has_no_room_for(ws, root):
    write(root, {"a.py": "ping()\n" * 5 + "filler = 1\n" * 99 + "ping()"})
    assert format_hits(ws.query("ping"), "ping", "fast").endswith("also lines 4, 5, 105")


def test_headings_cite_a_section(ws, root):
    write(root, {"a.txt": "ping"})
    hit = replace(ws.query("ping")[0], section="page 3")
    assert format_hits([hit], "ping", "fast").startswith("a.txt, page 3  ")
    assert packet_of(hit).render().startswith("a.txt, page 3 (files: ")


@pytest.mark.parametrize(
    ("name", "text", "query", "why"),
    [
        ("a.txt", "random_bytes()", "get_random_string", "matches random"),
        ("a.txt", "newHTTPServer()", "stop_http_client", "matches HTTP"),
        ("a.txt", "parseFile()", "parse_file", "matches parseFile, parse, File"),
        ("a.txt", "It was consumed.", "kafka consumer", "matches consumed"),
        ("a.txt", "get_user_id()", "get_user", 'has "get_user" inside a longer word'),
        ("a.txt", "remove it", "delete_account", "has a synonym of delete"),
        ("a.txt", "数据很多", "数据库", "matches 数据, 数, 据"),
        ("random.txt", "nothing", "get_random_string", "named like random"),
        ("auth.txt", "nothing", "authorization", "named like auth"),
        ("billing/a.txt", "nothing", "billing_report", "named like billing"),
    ],
)
def test_an_explanation_names_only_words_that_are_there(ws, root, name, text, query, why):
    write(root, {name: text})
    assert ws.query(query)[0].why_matched == why


def test_a_definition_is_quoted_before_a_call_above_it(ws, root):
    write(root, {"a.py": "def main():\n    return to_bytes(1)\n\ndef to_bytes(value):\n    pass\n"})
    assert ws.query("to_bytes")[0].anchors[0].quote == "def to_bytes(value):"
