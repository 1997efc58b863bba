"""`skill` and its commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from anymo.agent.owner import Options
from anymo.cli.options import Command, confirm, in_workspace, yes_option
from anymo.cli.output import inert, note, one_line, print_json, shortened, styled
from anymo.cli.terminal import allow_option, approve_all_option, drive
from anymo.errors import NotFoundError
from anymo.safety.actor import is_agent
from anymo.safety.text import decode_text, with_unix_newlines
from anymo.skills import agent_skills
from anymo.skills.from_runs import skill_from
from anymo.skills.library import SkillFile
from anymo.workspace import Workspace


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in given):
        raise click.BadParameter("write it as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in given)


def _input_option(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--input", "inputs", multiple=True, callback=_pairs, metavar="NAME=VALUE", help=help
    )


_name_option = click.option("--name", metavar="NAME", help="Small letters, digits and hyphens.")


@click.group(short_help="Save a run as a skill, and run it again.")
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
    workspace: Workspace, run_id: str, name: str | None, inputs: dict[str, str], as_json: bool
) -> None:
    """Propose a skill whose steps are a completed run's successful calls.

    \b
    Example:
      anymo skill propose 3f9a --name release-notes --input version=1.2
    """
    made = skill_from(workspace.runs.events(run_id), name, inputs)
    _show_proposal(workspace.internals.skills.propose(made), as_json)


@skill.command("import", short_help="Propose a skill from an Agent Skills folder.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@_name_option
@in_workspace
def import_(workspace: Workspace, folder: Path, name: str | None, as_json: bool) -> None:
    """Propose a skill from a folder with a SKILL.md. Its text files come with it.

    \b
    Example:
      anymo skill import .agents/skills/pdf-forms
    """
    made, notices = agent_skills.read_folder(folder.expanduser(), name)
    for notice in notices:
        note(notice)
    _show_proposal(workspace.internals.skills.propose(made), as_json)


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
    found = workspace.internals.skills.get(name).parse()
    folder = str(agent_skills.write_folder(found, parent.expanduser()))
    print_json({"path": folder}) if as_json else click.echo(f"Wrote {one_line(folder)}.")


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
    print_json(_fields(file, "approved")) if as_json else click.echo(f"Approved {file.name}.")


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
    print_json({"name": name, "status": "rejected"}) if as_json else click.echo("Rejected.")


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
    skills, name = workspace.internals.skills, name.lower()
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
    listings = {"approved": skills.approved()} | (
        {} if is_agent() else {"proposed": skills.proposed()}
    )
    tested = skills.tested()
    rows = [
        _fields(file, status, status == "approved" and file.version in tested)
        for status, listing in listings.items()
        for file, _ in listing.skills
    ]
    problems = [problem for listing in listings.values() for problem in listing.problems]
    problems += workspace.internals.registry.extensions().notices
    problems += (f"{path} is not used until you run `anymo trust`." for path in skills.untrusted())
    if as_json:
        print_json({"skills": rows, "problems": problems})
        return
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        status = "verified" if row["verified"] else row["status"]
        name = styled(row["name"].ljust(width), bold=True)
        click.echo(f"{name}  {status:<8}  {shortened(row['description'], 80)}")
    for problem in problems or ["No skills yet. See `anymo skill --help`."] * (not rows):
        note(problem)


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
    try:
        file, status = (
            (skills.proposal(name), "proposed") if proposed else (skills.get(name), "approved")
        )
    except NotFoundError:
        if proposed or is_agent() or not skills.is_proposed(name):
            raise
        file, status = skills.proposal(name), "proposed"
    if as_json:
        print_json(_fields(file, status, status == "approved" and file.version in skills.tested()))
    else:
        file.parse()
        click.echo(_text(file))


@skill.command(short_help="Run a skill's steps.")
@click.argument("name")
@_input_option("An input's value. Can be repeated.")
@allow_option
@approve_all_option
@in_workspace
def run(
    workspace: Workspace, name: str, inputs: dict[str, str], as_json: bool, **given: Any
) -> None:
    """Run a skill's steps in order, without a model. Risky ones wait for approval, as in any run.

    \b
    Example:
      anymo skill run release-notes --input version=1.3
    """
    drive(workspace, Options(**given), as_json, lambda runner: runner.run_skill(name, inputs))


@skill.command(short_help="Run a skill, and mark it verified if it passes.")
@click.argument("name")
@_input_option("An input's value. Can be repeated.")
@allow_option
@approve_all_option
@in_workspace
def test(
    workspace: Workspace, name: str, inputs: dict[str, str], as_json: bool, **given: Any
) -> None:
    """Run a skill, with all of its effects. If each step passes, it is verified until it changes.

    \b
    Example:
      anymo skill test release-notes --yes
    """
    drive(workspace, Options(**given), as_json, lambda it: it.run_skill(name, inputs, is_test=True))
    if not as_json:
        note("The skill counts as verified until its file changes.")


def _show_proposal(file: SkillFile, as_json: bool) -> None:
    if as_json:
        print_json(_fields(file, "proposed"))
    else:
        click.echo(_text(file))
        note(f"\nProposed in {file.path}. To use it: anymo skill approve {file.name}")


def _text(file: SkillFile) -> str:
    return inert(with_unix_newlines(decode_text(file.data) or "")).rstrip()


def _fields(file: SkillFile, status: str, verified: bool = False) -> dict[str, Any]:
    parsed = file.parse()
    fields = msgspec.to_builtins(msgspec.structs.asdict(parsed))
    return {**fields, "status": status, "verified": verified, "path": file.path}
