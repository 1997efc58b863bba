import json

import pytest
from mcp.types import ListToolsResult, Tool
from support import KEY, run, run_json, write

from anymo.errors import InputError
from anymo.search import tool_search

CITY = {"type": "object", "properties": {"city": {"description": "A town or a postcode"}}}
SPECS = [
    {"name": "getWeatherForecast", "description": "Rain and sun by day", "inputSchema": CITY},
    {"name": "send_email", "description": f"Send a message. {KEY}", "inputSchema": {}},
    {"name": "stockquotes", "description": None, "inputSchema": {}},
    *({"name": f"t{n}", "description": "Send a thing", "inputSchema": {}} for n in range(9)),
]


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("read a file", "read_file"),
        ("run the tests", "shell"),
        ("remember a fact for later", "propose_memory"),
        ("what is in this directory", "list_files"),
    ],
)
def test_the_registry_is_ranked(ws, text, tool):
    hits = ws.tool_search(text)
    assert hits[0].ref == tool and 3 <= len(hits) <= 5
    assert all(hit.score == pytest.approx(sum(hit.score_parts.values())) for hit in hits)


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("weather", "getWeatherForecast"),
        ("postcode", "getWeatherForecast"),
        ("SENDING EMAILS", "send_email"),
        ("quotes", "stockquotes"),
        ("wether forcast", "getWeatherForecast"),
    ],
)
def test_names_schemas_and_near_spellings_match(ws, text, tool):
    hits = ws.tool_search(text, tools=SPECS)
    assert hits[0].ref == tool and 3 <= len(hits) <= 5 and KEY not in repr(hits)


@pytest.mark.parametrize("text", ["", "zzzqqq", '" NEAR( *', "\ud800"])
def test_nonsense_finds_nothing(ws, text):
    assert ws.tool_search(text, tools=SPECS) == ws.tool_search("weather", tools=[]) == []


def test_specs_come_in_any_of_their_usual_shapes(ws):
    objects = [Tool.model_validate(spec) for spec in SPECS]
    shapes = [{"tools": SPECS}, {"result": {"tools": SPECS}}, iter(SPECS), SPECS[::-1], objects]
    for shape in [*shapes, ListToolsResult(tools=objects)]:
        assert ws.tool_search("send", tools=shape) == ws.tool_search("send", tools=SPECS)
    for bad in ("text", 3, [3], [{"description": "x"}], [{"name": 3}], {"other": []}):
        with pytest.raises(InputError):
            ws.tool_search("send", tools=bad)


def test_the_index_is_built_again_only_when_a_spec_changes(ws, monkeypatch):
    built, build = [], tool_search._Index
    monkeypatch.setattr(tool_search, "_Index", lambda specs: built.append(1) or build(specs))
    specs = json.loads(json.dumps(SPECS))
    for given in (specs, specs, SPECS):
        ws.tool_search("weather", tools=given)
    assert len(built) == 1
    specs[0]["inputSchema"]["properties"]["city"]["description"] = "zebra"
    assert ws.tool_search("zebra", tools=specs)[0].ref == "getWeatherForecast"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_specs_are_read_from_a_file(root, encoding):
    write(root, {"t.json": json.dumps({"tools": SPECS}).encode(encoding), "bad.json": "["})
    (hit,) = run_json("tool-search", "weather", "--tools", "t.json", "-n", 1, cwd=root)["results"]
    assert (hit["ref"], hit["source"], hit["path"]) == ("getWeatherForecast", "tools", None)
    assert "not JSON" in run("tool-search", "x", "--tools", "bad.json", cwd=root).stderr


def test_the_tools_scope_has_authority_and_does_not_crowd_a_project(ws):
    hit = ws.query("shell command", sources=["tools"])[0]
    assert (hit.ref, hit.score_parts["authority"]) == (
        "shell",
        0.15,
    ) and "risk: high" in hit.snippet
    assert ws.query("shell command") == []
