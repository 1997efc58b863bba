"""The `provider` commands, which manage the models that the built-in agent can call."""

import sys
from typing import Any, Literal

import click

from anymo.agent.models.providers import Providers, looks_like_ollama
from anymo.cli.groups import Group
from anymo.cli.options import in_workspace
from anymo.cli.output import note, one_line, print_json
from anymo.cli.value_types import BASE_URL, KEY_VARIABLE, MODEL_NAME, PROVIDER_NAME
from anymo.config import DEFAULT_WINDOW, Provider
from anymo.workspace import Workspace

_MAX_KEY_CHARACTERS = 65_536
_OLLAMA_WINDOW = 4096


@click.group(cls=Group)
def provider() -> None:
    """Set up the models that `anymo run` uses. A profile never holds a key.

    \b
    Example:
      anymo provider list
    """


@provider.command(short_help="Add a provider, or replace one.")
@click.argument("name", type=PROVIDER_NAME)
@click.option(
    "--kind",
    type=click.Choice(["openai", "anthropic"], case_sensitive=False),
    required=True,
    help="Its wire format. Ollama and llama.cpp speak openai.",
)
@click.option(
    "--base-url", type=BASE_URL, required=True, metavar="URL", help="For openai, it ends in /v1."
)
@click.option(
    "--model", type=MODEL_NAME, required=True, metavar="M", help="The model's name there."
)
@click.option(
    "--key-env",
    type=KEY_VARIABLE,
    metavar="VAR",
    help="Read the key from this variable at each run.",
)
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
def add(
    workspace: Workspace,
    name: str,
    kind: Literal["openai", "anthropic"],
    base_url: str,
    model: str,
    key_env: str | None,
    key_stdin: bool,
    fallback: str | None,
    context_window: int,
    as_json: bool,
) -> None:
    """Add a provider, or replace the one of that name. The first is the default.

    \b
    Examples:
      anymo provider add local --kind openai --base-url http://localhost:11434/v1 --model qwen3
      anymo provider add claude --kind anthropic --base-url https://api.anthropic.com \\
          --model MODEL --key-env ANTHROPIC_API_KEY --context-window 200000
    """
    if key_stdin and key_env:
        raise click.UsageError("Give either --key-env or --key-stdin, not both.")
    key = _read_key() if key_stdin else None
    profile = Provider(
        kind=kind,
        base_url=base_url,
        model=model,
        key_env=key_env,
        fallback=fallback,
        context_window=context_window,
    )
    providers = Providers(workspace)
    providers.add(name, profile, key)

    summary = next(summary for summary in providers.summaries() if summary["name"] == name)
    if as_json:
        print_json(summary)
    else:
        order = ", and if that fails ".join(providers.order(None))
        click.echo(f"Added {name}. A run uses {order}.")
    if summary["key_env"] and not summary["has_api_key"]:
        note(f"${summary['key_env']} is not set here. Set it before a run.")
    if looks_like_ollama(name, profile) and context_window > _OLLAMA_WINDOW:
        note(
            f"Warning: Ollama often gives a model only {_OLLAMA_WINDOW:,} tokens, and cuts the "
            f"rest without an error. Start it with OLLAMA_CONTEXT_LENGTH={context_window}, or "
            "give --context-window the size that `ollama ps` shows."
        )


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
    for summary in summaries:
        click.echo(_format_provider(summary))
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
    if as_json:
        print_json({"removed": name})
    else:
        click.echo(f"Removed {one_line(name)}.")


def _read_key() -> str:
    if sys.stdin.isatty():
        typed: str = click.prompt("Key", hide_input=True, err=True)
        return typed
    return sys.stdin.read(_MAX_KEY_CHARACTERS)


def _format_provider(summary: dict[str, Any]) -> str:
    columns = [summary["name"], summary["kind"], summary["model"], summary["base_url"]]
    columns.append(f"has_api_key: {str(summary['has_api_key']).lower()}")
    if summary["fallback"]:
        columns.append(f"fallback: {summary['fallback']}")
    if not summary["trusted"]:
        columns.append("not trusted")
    return one_line("  ".join(columns))
