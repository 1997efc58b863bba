"""The `doctor` command, which answers "is it working?"."""

import sys

import click

from anymo.cli.options import naming_options
from anymo.cli.output import one_line, print_json, styled
from anymo.doctor.examination import examine
from anymo.doctor.findings import Report
from anymo.doctor.target import site_to_examine
from anymo.safety.redact import hide_home

_COLOURS = {"ok": "green", "advice": "yellow", "problem": "red"}
_LEVEL_WIDTH = 8
_CHECK_WIDTH = 12


@click.command()
@naming_options
def doctor(workspace: str | None, agent: str | None, personal: bool, as_json: bool) -> None:
    """Check each connected client, memory, trust, the log and the index. Nothing is changed.

    It says when a hook last ran and what it gave. Each problem comes with its cure, and makes the
    exit status 1. Advice, such as a proposal that waits, does not.

    \b
    Examples:
      anymo doctor
      anymo doctor --json
    """
    report = examine(None if personal else site_to_examine(workspace, agent))
    if as_json:
        print_json(report.to_dict())
    else:
        _print_report(report)
    if report.problems:
        sys.exit(1)


def _print_report(report: Report) -> None:
    click.echo(f"Checked {one_line(hide_home(report.workspace))}\n")
    for finding in report.findings:
        level = styled(finding.level.ljust(_LEVEL_WIDTH), fg=_COLOURS[finding.level])
        check = styled(finding.check.ljust(_CHECK_WIDTH), bold=True)
        click.echo(f"{level} {check} {one_line(finding.text)}")
        if finding.cure:
            click.echo(f"{'':{_LEVEL_WIDTH}} {'':{_CHECK_WIDTH}} {one_line(finding.cure)}")
    click.echo(f"\n{styled(report.summary(), bold=True)}")
