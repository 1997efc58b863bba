"""The `skill` commands, which make, review and run saved skills."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from anymo.agent.owner import Options
from anymo.agent.runner import Runner
from anymo.cli.groups import Group
from anymo.cli.options import Command, confirm, in_workspace, yes_option
from anymo.cli.output import inert, note, note_risks, one_line, print_json, shortened, styled
from anymo.cli.terminal import Terminal, allow_option, approve_all_option, end_on_signals, report
from anymo.cli.value_types import SKILL_INPUT, SKILL_NAME
from anymo.errors import NotFoundError
from anymo.safety.actor import is_agent, require_person
from anymo.safety.text import decode_text, with_unix_newlines
from anymo.skills import agent_skills
from anymo.skills.from_runs import skill_from
from anymo.skills.library import SkillFile, Skills
from anymo.workspace import Workspace

_InputPairs = tuple[tuple[str, str], ...]
_name_option = click.option(
    "--name", type=SKILL_NAME, metavar="NAME", help="Small letters, digits and hyphens."
)


def _input_option(help_text: str) -> Callable[[Command], Command]:
    return click.option(
        "--input", "inputs", type=SKILL_INPUT, multiple=True, metavar="NAME=VALUE", help=help_text
    )


@click.group(cls=Group)
def skill() -> None:
    """A skill is a YAML file with steps that run without a model, or with instructions for one.

    \b
    Example:
      anymo skill propose 3f9a --name note
      anymo skill approve note
      anymo skill run note --input path=notes/b.md
    """


@skill.command(short_help="Propose a skill from a completed run.")
@click.argument("run_id", metavar="RUN")
@_name_option
@_input_option("Make this text an input. Default: the arguments that the task spells out.")
@in_workspace
def propose(
    workspace: Workspace, run_id: str, name: str | None, inputs: _InputPairs, as_json: bool
) -> None:
    """Propose a skill whose steps are a completed run's successful calls.

    \b
    Example:
      anymo skill propose 3f9a --name release-notes --input version=1.2
    """
    new_skill = skill_from(workspace.runs.events(run_id), name, dict(inputs))
    proposal = workspace.internals.skills.propose(new_skill)
    _print_proposal(proposal, as_json)


@skill.command("import", short_help="Propose a skill from an Agent Skills folder.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@_name_option
@click.option("--allow-threat", is_flag=True, help="Propose it despite the threat scan.")
@in_workspace
def import_(
    workspace: Workspace, folder: Path, name: str | None, allow_threat: bool, as_json: bool
) -> None:
    """Propose a skill from a folder with a SKILL.md. Its text files come with it.

    \b
    Example:
      anymo skill import .agents/skills/pdf-forms
    """
    if allow_threat:
        require_person("override the threat scan")
    folder = Path(os.path.expanduser(folder))
    new_skill, notices = agent_skills.read_folder(folder, name, allow_threat=allow_threat)
    for notice in notices:
        note(notice)
    proposal = workspace.internals.skills.propose(new_skill)
    _print_proposal(proposal, as_json)


@skill.command(short_help="Write a skill as an Agent Skills folder.")
@click.argument("name")
@click.argument("parent", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@in_workspace
def export(workspace: Workspace, name: str, parent: Path, as_json: bool) -> None:
    """Write a skill to DIR/NAME/SKILL.md, for other agents to read.

    \b
    Example:
      anymo skill export release-notes .agents/skills
    """
    parsed = workspace.internals.skills.get(name).parse()
    folder = str(agent_skills.write_folder(parsed, Path(os.path.expanduser(parent))))
    if as_json:
        print_json({"path": folder})
    else:
        click.echo(f"Wrote {one_line(folder)}.")


@skill.command(short_help="Approve a proposed skill.")
@click.argument("name")
@yes_option
@in_workspace
def approve(workspace: Workspace, name: str, yes: bool, as_json: bool) -> None:
    """Approve a proposed skill. Before that you can edit it in .anymo/skills/proposed/.

    It asks first only if it would replace a skill.

    \b
    Example:
      anymo skill approve release-notes
    """
    skills = workspace.internals.skills
    proposal = skills.proposal(name)
    if any(file.name == proposal.name for file in skills.files()):
        confirm(f"Replace the skill {proposal.name}?", yes)
    file = skills.approve(proposal)
    if as_json:
        print_json(_as_dict(file, "approved"))
    else:
        click.echo(f"Approved {file.name}.")
    note_risks(file.name, file.parse().risks)


@skill.command(short_help="Drop a proposed skill.")
@click.argument("name")
@in_workspace
def reject(workspace: Workspace, name: str, as_json: bool) -> None:
    """Drop a proposed skill. For an approved one, use `anymo skill remove`.

    \b
    Example:
      anymo skill reject release-notes
    """
    workspace.internals.skills.reject(name)
    if as_json:
        print_json({"name": name, "status": "rejected"})
    else:
        click.echo("Rejected.")


@skill.command(short_help="Delete an approved skill.")
@click.argument("name")
@yes_option
@in_workspace
def remove(workspace: Workspace, name: str, yes: bool, as_json: bool) -> None:
    """Delete an approved skill's file. A proposal of that name stays.

    \b
    Example:
      anymo skill remove release-notes
    """
    skills = workspace.internals.skills
    name = name.lower()
    paths = ", ".join(file.path for file in skills.removable(name))
    confirm(f"Delete {one_line(paths)}?", yes)
    skills.remove(name)
    if as_json:
        print_json({"name": name, "status": "removed"})
    else:
        click.echo(f"Removed {one_line(name)}.")


@skill.command("list", short_help="List skills and proposals.")
@in_workspace
def list_(workspace: Workspace, as_json: bool) -> None:
    """List skills and proposals, and name the files that cannot be used.

    \b
    Example:
      anymo skill list
    """
    skills = workspace.internals.skills
    listings = {"approved": skills.approved()}
    if not is_agent():
        listings["proposed"] = skills.proposed()
    tested_versions = skills.tested()
    rows = []
    problems = []
    for status, listing in listings.items():
        for file, _ in listing.skills:
            verified = status == "approved" and file.version in tested_versions
            rows.append(_as_dict(file, status, verified=verified))
        problems += listing.problems
    problems += workspace.internals.registry.extensions().notices
    for path in skills.untrusted():
        problems.append(f"{path} is not used until you run `anymo trust`.")

    if as_json:
        print_json({"skills": rows, "problems": problems})
        return
    _print_table(rows)
    for problem in problems:
        note(problem)
    if not rows and not problems:
        note("No skills yet. See `anymo skill --help`.")


@skill.command(short_help="Print a skill.")
@click.argument("name")
@click.option("--proposed", is_flag=True, help="The proposal, even if a skill has that name.")
@in_workspace
def show(workspace: Workspace, name: str, proposed: bool, as_json: bool) -> None:
    """Print a skill's file, or a proposal's.

    \b
    Example:
      anymo skill show release-notes
    """
    skills = workspace.internals.skills
    if proposed:
        file = skills.proposal(name)
        status = "proposed"
    else:
        file, status = _approved_or_proposed(skills, name)
    if as_json:
        verified = status == "approved" and file.version in skills.tested()
        print_json(_as_dict(file, status, verified=verified))
    else:
        file.parse()  # A file that cannot be used is reported instead of printed.
        click.echo(_printable_text(file))
        if status == "proposed":
            note_risks(file.name, file.parse().risks)


@skill.command(short_help="Run a skill's steps.")
@click.argument("name")
@_input_option("An input's value. Can be repeated.")
@allow_option
@approve_all_option
@in_workspace
def run(
    workspace: Workspace,
    name: str,
    inputs: _InputPairs,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Run a skill's steps in order, without a model. Risky ones wait for approval, as in any run.

    \b
    Example:
      anymo skill run release-notes --input version=1.3
    """
    end_on_signals()
    runner = Runner(workspace, Terminal(as_json), Options(allow=allow, yes=yes))
    report(lambda: runner.run_skill(name, dict(inputs)), as_json)


@skill.command(short_help="Run a skill, and mark it verified if it passes.")
@click.argument("name")
@_input_option("An input's value. Can be repeated.")
@allow_option
@approve_all_option
@in_workspace
def test(
    workspace: Workspace,
    name: str,
    inputs: _InputPairs,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Run a skill, with all of its effects. If each step passes, it is verified until it changes.

    \b
    Example:
      anymo skill test release-notes --yes
    """
    end_on_signals()
    runner = Runner(workspace, Terminal(as_json), Options(allow=allow, yes=yes))
    report(lambda: runner.run_skill(name, dict(inputs), is_test=True), as_json)
    if not as_json:
        note("The skill counts as verified until its file changes.")


def _approved_or_proposed(skills: Skills, name: str) -> tuple[SkillFile, str]:
    """The skill of that name and its status. Only a person is given a proposal in its place."""
    try:
        return skills.get(name), "approved"
    except NotFoundError:
        if is_agent() or not skills.is_proposed(name):
            raise
        return skills.proposal(name), "proposed"


def _print_table(rows: list[dict[str, Any]]) -> None:
    name_width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        name = styled(row["name"].ljust(name_width), bold=True)
        status = "verified" if row["verified"] else row["status"]
        click.echo(f"{name}  {status:<8}  {shortened(row['description'], 80)}")


def _print_proposal(file: SkillFile, as_json: bool) -> None:
    if as_json:
        print_json(_as_dict(file, "proposed"))
    else:
        click.echo(_printable_text(file))
        note(f"\nProposed in {file.path}. To use it: anymo skill approve {file.name}")
    note_risks(file.name, file.parse().risks)


def _printable_text(file: SkillFile) -> str:
    text = decode_text(file.data) or ""
    return inert(with_unix_newlines(text)).rstrip()


def _as_dict(file: SkillFile, status: str, *, verified: bool = False) -> dict[str, Any]:
    # asdict comes first because it keeps the fields that have their default value.
    fields = msgspec.to_builtins(msgspec.structs.asdict(file.parse()))
    return {**fields, "status": status, "verified": verified, "path": file.path}
