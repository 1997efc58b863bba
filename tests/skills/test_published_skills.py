import pytest
import skills_ref
from support import KEY, write

from anymo.skills.agent_skills import read_folder, write_folder


def read(tmp_path, head):
    write(tmp_path / "logs", {"SKILL.md": f"---\n{head}\n---\nRead the log."})
    return read_folder(tmp_path / "logs")


def test_a_description_with_a_colon_is_read_as_a_line(tmp_path):
    skill, (notice,) = read(tmp_path, "description: Use for: logs")
    assert (skill.description, skill.instructions) == ("Use for: logs", "Read the log.")
    assert "not YAML" in notice


@pytest.mark.parametrize(
    ("head", "description"),
    [
        ("description: Logs\nargument-hint: [file] [lines]", "Logs"),
        ("description: [Beta] Logs", "[Beta] Logs"),
        ("description: Use for\n  these: logs", "Use for these: logs"),
        ("description: >\n\tLogs", "Logs"),
    ],
)
def test_other_frontmatter_that_is_not_yaml_stays_in_the_instructions(tmp_path, head, description):
    skill, (notice,) = read(tmp_path, head)
    assert skill.description == description
    assert skill.instructions == f"---\n{head}\n---\nRead the log."
    assert "not YAML" in notice
    assert read_folder(write_folder(skill, tmp_path / "export")) == (skill, [])


@pytest.mark.parametrize(
    ("head", "description"),
    [
        ("description: [What it does]", "[What it does]"),
        ('description: "Two\nlines"', "Two lines"),
        ('{\n  "description": "JSON"\n}', "JSON"),
    ],
)
def test_a_description_in_any_form_of_yaml_is_text(tmp_path, head, description):
    skill, notices = read(tmp_path, head)
    assert (skill.description, notices) == (description, [])


def test_a_long_description_is_shortened_and_kept(tmp_path):
    words = "word " * 202
    skill, (notice,) = read(tmp_path, f"description: {words}{KEY} and the very end")
    assert len(skill.description) == 1024 and "1,024" in notice
    assert skill.instructions == f"{words}[REDACTED] and the very end\n\nRead the log."
    exported = write_folder(skill, tmp_path / "export")
    assert skills_ref.validate(exported) == []
    assert read_folder(exported) == (skill, [])


def test_a_name_with_capitals_and_spaces_is_simplified(tmp_path):
    skill, (notice,) = read(tmp_path, "name: Log Reader\ndescription: Logs")
    assert skill.name == "log-reader" and "--name" in notice
