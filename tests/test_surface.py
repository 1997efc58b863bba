import click
import pytest
from surface import PINNED, REFERENCE, commands, reference, surface


def test_what_programs_rely_on_is_pinned_and_none_of_it_goes():
    pinned, found = set(PINNED.read_text("utf-8").splitlines()), surface()
    assert pinned - found == set(), "This would break programs written against a release."
    assert found - pinned == set(), "If this is meant to be public for good, run `make docs`."


def test_the_command_reference_is_current():
    assert REFERENCE.read_text("utf-8") == reference(), "Run `make docs`."


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_every_command_has_an_example_and_the_common_options(name, command):
    options = [p for p in command.params if isinstance(p, click.Option)]
    assert "Example" in command.help and all(option.help or option.hidden for option in options)
    assert {"--workspace", "--json"} <= {option.opts[-1] for option in options}
