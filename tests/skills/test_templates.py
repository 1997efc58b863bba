import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anymo.errors import InputError
from anymo.skills.skill import Skill, Step
from anymo.skills.templates import escaped, filled, filled_command
from anymo.skills.yaml_text import parse_skill, render_skill

NASTY = st.lists(
    st.sampled_from([*"'\"`$;|&*\\ \n#()", "$(touch made)", "`touch made`", "{{ x }}", "é", "-n"])
).map("".join)


@pytest.mark.parametrize(
    "template",
    [
        "printf %s '<'{{ x }}'>'",
        "printf %s '<{{x}}>'",
        'printf %s "<{{ x }}>"',
        """printf %s "$(printf %s "<{{ x }}>")" """,
        """printf %s "$(printf %s '<{{ x }}>')" """,
        """true "it's" '\\' \\" # don't\nprintf %s \\<{{ x }}\\>""",
        """(true '"'); printf %s "<"{{ x }}">" """,
    ],
)
@given(text=NASTY)
def test_an_input_stays_text_in_a_command(tmp_path, template, text):
    command = filled_command(template, {"x": text})
    done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"<{text}>" and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("template", ["cat <<E\n{{ x }}\nE", "echo $(( {{ x }} ))", "{{ y }}"])
def test_an_input_is_refused_where_it_cannot_be_text(template):
    with pytest.raises(InputError):
        filled_command(template, {"x": "1"})


@given(st.text("{} x"))
def test_escaped_text_comes_back_as_it_was(text):
    assert filled(escaped(text), {"x": "wrong"}) == text


@given(st.lists(st.sampled_from([*"a:#-'\" \t\r\né|", "no", "1.10", "---"])).map("".join))
def test_any_text_survives_the_file(text):
    step = Step("write_file", {"path": "a", "content": text})
    skill = Skill("s", "A skill", ["files.write"], {"x": text}, [step])
    assert parse_skill(render_skill(skill), "s") == skill


@pytest.mark.parametrize(
    "template",
    [
        r'.venv\Scripts\Python.exe -c "print({{x}})"',
        'py -c "print({{x}})"',
        "@powershell -c echo {{x}}",
        "C:/Windows/pwsh.exe -c echo {{x}}",
        "cmd/c echo {{x}}",
    ],
)
def test_on_windows_an_input_is_no_part_of_a_script(template, monkeypatch):
    monkeypatch.setattr("anymo.skills.templates.sys", SimpleNamespace(platform="win32"))
    assert filled_command("echo {{x}}", {"x": "a; b"}) == 'echo "a; b"'
    with pytest.raises(InputError, match="part of a script"):
        filled_command(template, {"x": "a; b"})
