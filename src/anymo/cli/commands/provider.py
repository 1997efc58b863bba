"""`provider add`, `list` and `remove`."""

import sys
from typing import Any

import click

from anymo.agent.models.providers import Providers
from anymo.cli.options import in_workspace
from anymo.cli.output import note, one_line, print_json
from anymo.config import DEFAULT_WINDOW, Provider
from anymo.workspace import Workspace


@click.group(short_help="Set up the models that `run` uses.")
def provider() -> None:
    """Set up the models that `anymo run` uses. A profile never holds a key.

    \b
    Example:
      anymo provider list
    """


@provider.command(short_help="Add a provider, or replace one.")
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["openai", "anthropic"], case_sensitive=False),
    required=True,
    help="Its wire format. Ollama and llama.cpp speak openai.",
)
@click.option("--base-url", required=True, metavar="URL", help="For openai, it ends in /v1.")
@click.option("--model", required=True, metavar="M", help="The model's name there.")
@click.option("--key-env", metavar="VAR", help="Read the key from this variable at each run.")
@click.option("--key-stdin", is_flag=True, help="Ask for the key, and keep it in the keychain.")
@click.option("--fallback", metavar="NAME", help="The provider to use when this one keeps failing.")
@click.option(
    "--context-window",
    type=click.IntRange(1000, 100_000_000),
    default=DEFAULT_WINDOW,
    show_default=True,
    metavar="TOKENS",
    help="A run is compacted before it outgrows this.",
)
@in_workspace
def add(workspace: Workspace, name: str, key_stdin: bool, as_json: bool, **fields: Any) -> None:
    """Add a provider, or replace the one of that name. The first is the default.

    \b
    Examples:
      anymo provider add local --kind openai --base-url http://localhost:11434/v1 --model qwen3
      anymo provider add claude --kind anthropic --base-url https://api.anthropic.com \\
          --model MODEL --key-env ANTHROPIC_API_KEY --context-window 200000
    """
    if key_stdin and fields["key_env"]:
        raise click.UsageError("Give either --key-env or --key-stdin, not both.")
    key = None
    if key_stdin:
        is_typed = sys.stdin.isatty()
        key = (
            click.prompt("Key", hide_input=True, err=True) if is_typed else sys.stdin.read(1 << 16)
        )
    providers = Providers(workspace)
    providers.add(name, Provider(**fields), key)
    (summary,) = (each for each in providers.summaries() if each["name"] == name)
    if as_json:
        print_json(summary)
    else:
        click.echo(
            f"Added {name}. A run uses {', and if that fails '.join(providers.order(None))}."
        )
    if summary["key_env"] and not summary["has_api_key"]:
        note(f"${summary['key_env']} is not set here. Set it before a run.")


@provider.command("list", short_help="List the providers.")
@in_workspace
def list_(workspace: Workspace, as_json: bool) -> None:
    """List the providers, and whether each has a key.

    \b
    Example:
      anymo provider list --json
    """
    summaries = Providers(workspace).summaries()
    if as_json:
        print_json({"providers": summaries})
        return
    for each in summaries:
        fields = [each[name] for name in ("name", "kind", "model", "base_url")]
        fields.append(f"has_api_key: {str(each['has_api_key']).lower()}")
        fields += [f"fallback: {each['fallback']}"] * bool(each["fallback"])
        click.echo(one_line("  ".join(fields + ["not trusted"] * (not each["trusted"]))))
    if not summaries:
        note("There is no provider yet. See `anymo provider add --help`.")


@provider.command(short_help="Remove a provider, and its key from the keychain.")
@click.argument("name")
@in_workspace
def remove(workspace: Workspace, name: str, as_json: bool) -> None:
    """Remove a provider, and its key from the keychain.

    \b
    Example:
      anymo provider remove local
    """
    Providers(workspace).remove(name)
    print_json({"removed": name}) if as_json else click.echo(f"Removed {one_line(name)}.")
