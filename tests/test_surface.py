import subprocess
import sys

import click
import pytest
from pins import arguments, fields, rules
from pins.command_line import commands, reference
from surface import (
    REFERENCE,
    WITH_A_SERVER,
    owned_by,
    pin,
    read_pins,
    surface,
    surface_with_a_server,
)


def assert_agree(pinned, found):
    broken = rules.breaks(pinned, found)
    assert not broken, "This would break programs written against a release:\n" + "\n".join(broken)
    new = sorted(rules.additions(pinned, found))
    assert not new, "If this is meant to be public for good, run `make docs`:\n" + "\n".join(new)


@pytest.mark.timeout(600)  # It starts about ninety processes, while other tests start theirs.
def test_what_programs_rely_on_is_pinned_and_none_of_it_goes():
    pinned = read_pins()
    for scenario in WITH_A_SERVER:
        pinned -= owned_by(scenario, pinned)
    assert_agree(pinned, surface())


@pytest.mark.parametrize("scenario", WITH_A_SERVER)
def test_what_commands_print_with_a_chain_or_a_database_is_pinned(scenario):
    assert_agree(owned_by(scenario, read_pins()), surface_with_a_server(scenario))


def test_the_command_reference_is_current():
    assert REFERENCE.read_text("utf-8") == reference(), "Run `make docs`."


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_every_command_has_an_example_and_the_common_options(name, command):
    options = [p for p in command.params if isinstance(p, click.Option)]
    assert "Example" in command.help and all(option.help or option.hidden for option in options)
    assert {"--workspace", "--json"} <= {option.opts[-1] for option in options}


def function(example):
    return set(arguments.of_function("python f()", example))


def command(*parameters):
    return set(arguments.of_command("command c", click.Command("c", params=list(parameters))))


def flag(name="--n", **settings):
    return command(click.Option([name], **settings))


def tool(required=(), **properties):
    return set(arguments.of_tool("mcp t", {"properties": properties, "required": required}))


def result(**values):
    return fields.without_repeats(fields.of_result("json c", values))


TEXT = {"type": "string"}
COMPATIBLE = {
    "a parameter becomes optional": (function(lambda a: 0), function(lambda a=1: 0)),
    "an optional parameter": (function(lambda a: 0), function(lambda a, b=1, *, c=2: 0)),
    "any number of parameters": (function(lambda: 0), function(lambda *more, **options: 0)),
    "a keyword gets a position": (function(lambda *, a: 0), function(lambda a: 0)),
    "a new call with a required parameter": (set(), function(lambda a: 0)),
    "a flag becomes optional": (flag(required=True), flag()),
    "an optional flag": (command(), flag()),
    "a flag becomes repeatable": (flag(), flag(multiple=True)),
    "a short form": (flag(required=True), command(click.Option(["-n", "--n"], required=True))),
    "a flag's choice": (flag(type=click.Choice("a")), flag(type=click.Choice("ab"))),
    "a wider range": (flag(type=click.IntRange(1, 9)), flag(type=click.IntRange(0))),
    "an input becomes optional": (tool(["a"], a=TEXT), tool(a=TEXT)),
    "an optional input": (tool(), tool(a=TEXT)),
    "an enum value": (tool(a={"enum": ["x"]}), tool(a={"enum": ["y", "x"]})),
    "an input may be null": (tool(a=TEXT), tool(a={"anyOf": [TEXT, {"type": "null"}]})),
    "a field": (result(a=1), result(a=1, b=2)),
    "a null field is filled": (result(a=None), result(a={"b": 1})),
    "other keys in a map": (result(skipped={"a.md": "x"}), result(skipped={"b.md": "y"})),
}
BREAKING = {
    "a required parameter": (function(lambda a: 0), function(lambda a, b: 0)),
    "a required keyword": (function(lambda: 0), function(lambda *, a: 0)),
    "a parameter becomes required": (function(lambda a=1: 0), function(lambda a: 0)),
    "a parameter is renamed": (function(lambda a=1: 0), function(lambda b=1: 0)),
    "parameters change places": (function(lambda a, b: 0), function(lambda b, a: 0)),
    "a parameter loses its position": (function(lambda a: 0), function(lambda *, a: 0)),
    "a parameter loses its name": (function(lambda a: 0), function(lambda a, /: 0)),
    "another default": (function(lambda a=1: 0), function(lambda a=2: 0)),
    "a required flag": (command(), flag(required=True)),
    "a required argument": (command(), command(click.Argument(["a"]))),
    "a flag becomes required": (flag(), flag(required=True)),
    "a switch wants a value": (flag(is_flag=True), flag(default=False, is_flag=False)),
    "a flag stops repeating": (flag(multiple=True), flag()),
    "another default of a flag": (flag(default=1), flag(default=2)),
    "a choice goes": (flag(type=click.Choice("ab")), flag(type=click.Choice("a"))),
    "a narrower range": (flag(type=click.IntRange(1, 9)), flag(type=click.IntRange(2, 9))),
    "a new limit": (flag(type=int), flag(type=click.IntRange(max=9))),
    "a required input": (tool(), tool(["a"], a=TEXT)),
    "an input becomes required": (tool(a=TEXT), tool(["a"], a=TEXT)),
    "an enum value goes": (tool(a={"enum": ["x", "y"]}), tool(a={"enum": ["x"]})),
    "a null field goes": (result(a=None), result()),
    "a nested field goes": (result(a=[{"b": 1, "c": 1}]), result(a=[{"b": 1}])),
    "another type": (result(a=1), result(a="1")),
}


@pytest.fixture
def pins(tmp_path):
    (tmp_path / "surface.txt").touch()
    return tmp_path / "surface.txt"


@pytest.mark.parametrize(("before", "after"), COMPATIBLE.values(), ids=COMPATIBLE)
def test_a_compatible_change_needs_only_to_be_pinned(pins, before, after):
    pin(before, pins)
    pin(after, pins)
    pinned = read_pins(pins)
    assert pinned >= before
    assert rules.breaks(pinned, after) == []
    assert rules.additions(pinned, after) == set()


@pytest.mark.parametrize(("before", "after"), BREAKING.values(), ids=BREAKING)
def test_a_break_is_named_and_cannot_be_pinned(pins, before, after):
    pin(before, pins)
    with pytest.raises(SystemExit, match=r"(Gone|Newly required): "):
        pin(after, pins)
    assert read_pins(pins) == before


def test_a_recorded_change_allows_that_default_and_no_other():
    old = function(lambda a="": 0)
    new = function(lambda a=None: 0)
    pinned = old | {"changed python f() takes a default '' -> None because both mean no title"}
    assert rules.breaks(pinned, old) == []
    assert rules.breaks(pinned, new) == []
    assert rules.breaks(pinned, function(lambda a="x": 0))
    assert rules.breaks(pinned, function(lambda a: 0))
    assert rules.breaks(pinned | new, old), "Once it is pinned, the new default is a promise too."


def test_a_default_can_be_changed_twice():
    pinned = function(lambda a=1: 0) | function(lambda a=2: 0)
    pinned.add("changed python f() takes a default 1 -> 2 because it is ignored")
    pinned.add("changed python f() takes a default 2 -> 3 because it is still ignored")
    assert rules.breaks(pinned, function(lambda a=3: 0)) == []


@pytest.mark.parametrize(
    "record",
    [
        "changed python f() takes a default 1 -> 2",
        "changed python f() takes a default 1 -> 2 because ",
        "changed python f() takes a in position 0 -> 1 because it reads better",
    ],
)
def test_only_a_default_can_be_changed_and_only_with_a_reason(record):
    found = function(lambda a=1: 0)
    (problem,) = rules.breaks(found | {record}, found)
    assert record in problem


def test_the_package_loads_its_names_at_first_use():
    code = "import anymo, sys; print('msgspec' in sys.modules, anymo.Hit.__name__, *dir(anymo))"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert words[:2] == ["False", "Hit"] and "Workspace" in words
