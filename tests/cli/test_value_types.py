import shlex

import click
import pytest
from click.testing import CliRunner
from support import KEY, run

from anymo import Workspace
from anymo.agent.models.providers import Providers
from anymo.cli import main, value_types
from anymo.config import Provider
from anymo.errors import AnymoError
from anymo.sync.format.keys import Operator
from anymo.sync.stores.opening import open_store

HASH = "9c" * 32
ADDRESS = "0x" + "12" * 20
ADD = "provider add p --kind openai --model m --base-url http://localhost/v1"
ZERO_G = f"0g+http://localhost?contract={ADDRESS}"

MALFORMED = [
    ("query x --since yesterday", "is not a time with the year first"),
    ("query x --until 01/03/2026", "is not a time with the year first"),
    ("query x --until 2026-02-30", "is not a time with the year first"),
    ("query x -n 0", "not in the range"),
    ("query x --source mail", "is not one of"),
    ("context-pack x --budget -1", "not in the range"),
    ("console --port 65536", "not in the range"),
    ("verify --checkpoint 12", "That is not a checkpoint."),
    ("verify --checkpoint ''", "That is not a checkpoint."),
    ("init --agent ../up", "is not an agent id"),
    ("log accept --yes --agent ''", "is not an agent id"),
    ("run ' ' ''", "The task is empty."),
    ("runtime run claude ''", "The task is empty."),
    ("swarm run fine ' '", "The task is empty."),
    ("skill propose 3f9a --name Big_Name", "is not a skill's name"),
    ("skill import folder --name a--b", "is not a skill's name"),
    ("skill run note --input path", "write it as NAME=VALUE."),
    ("skill test note --input =value", "is not an input's name"),
    ("skill propose 3f9a --input 'a b=c'", "is not an input's name"),
    (ADD.replace(" p ", " a.b "), "A provider's name has"),
    (f"{ADD} --model ' '", "one line of text each"),
    (f"{ADD} --base-url localhost:11434", "A base URL looks like"),
    (f"{ADD} --base-url http://me:word@localhost/v1", "holds no password"),
    (f"{ADD} --key-env {KEY}", "the name of a variable"),
    ("sync --watch --interval nan", "a number of seconds"),
    ("sync --watch --interval 0", "not in the range"),
    ("sync --to ''", "A store is a folder"),
    ("sync --to 0g+https://", "A store is a folder"),
    ("restore --from ftp://localhost/store", "A store is a folder"),
    ("restore --from s3://", "An S3 store is"),
    (f"restore --from {ZERO_G}", "Give the whole address"),
    (f"restore --from {ZERO_G}0&token=1", "is not an address"),
    (f"restore --from {ZERO_G}&token=1&rpc=chain", "A chain's endpoint looks like"),
    ("audit --from s3://bucket?colour=red", "An S3 store is"),
    ("audit --key anymo-audit-short", "cut short or mistyped"),
    ("anchor deploy --rpc ''", "A chain's endpoint looks like"),
    ("anchor mint --rpc localhost", "A chain's endpoint looks like"),
    ("anchor mint --contract 0x12", "is not an address"),
    ("anchor writer nobody", "is not an address"),
    ("transfer offer --to ann --out file", "is not a public key"),
    ("transfer accept - --from anymo-public-short", "cut short or mistyped"),
]


@pytest.mark.parametrize(("command", "message"), MALFORMED)
def test_a_malformed_value_exits_2_and_creates_nothing(root, home, monkeypatch, command, message):
    monkeypatch.chdir(root)
    arguments = shlex.split(command)
    if "--agent" not in arguments:
        arguments += ["--agent", "scout"]  # Opening an agent's workspace would make its folder.
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert KEY not in result.stderr
    assert [*root.iterdir(), *home.iterdir()] == []


@pytest.mark.parametrize(
    "command",
    [
        "show 3f9a",
        "query x --run 3f9a",
        f"verify --checkpoint 12:{HASH}",
        "skill run note --input path=a=b",
        "provider remove local",
        f"{ADD} --fallback other",
    ],
)
def test_a_well_formed_value_that_names_nothing_exits_1(root, command):
    done = run(*shlex.split(command), cwd=root)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")


def test_a_secret_key_given_for_a_public_one_is_not_printed(root):
    secret = Operator.new().secret_key
    done = run("transfer", "offer", "--to", secret, "--out", "file", cwd=root)
    assert done.returncode == 2
    assert "is a secret key, not a public key" in done.stderr
    assert secret not in done.stderr


@pytest.mark.parametrize(
    ("value_type", "text"),
    [
        (value_types.TIME, " 2026/3/1 "),
        (value_types.TIME, ""),
        (value_types.START_TIME, "2026-03-01T14:30+02:00"),
        (value_types.STORE, "C:\\backup"),
        (value_types.STORE, "S3://bucket/a/b?endpoint=http://localhost:9000&region=eu-1"),
        (value_types.STORE, "0g+http://localhost:5678"),
        (value_types.STORE, f"{ZERO_G}&token=7&rpc=http://localhost:8545"),
        (value_types.CHAIN_ENDPOINT, "https://me@localhost:8545/v2/path?query"),
    ],
)
def test_a_well_formed_value_reaches_the_command_unchanged(value_type, text):
    assert value_type.convert(text, None, None) == text


def add_provider(ws, name="p", **fields):
    fields = {"kind": "openai", "base_url": "http://localhost/v1", "model": "m", **fields}
    Providers(ws).add(name, Provider(**fields))


def open_account(rpc):
    from anymo.sync.chain.account import Account

    Account(rpc, None)


# Each rule that value_types repeats, the library call that has the original, and values for both.
# A store or an endpoint that the library would connect to is left out.
REPEATED_RULES = [
    (
        value_types.CHECKPOINT,
        lambda ws, text: ws.verify(text),
        [f" 1:{HASH.upper()}\n", f"0:{'0' * 64}", f"0:{HASH}", f"01:{HASH}", f"1:{HASH}0", ""],
    ),
    (
        value_types.AGENT_ID,
        lambda ws, text: Workspace.open(agent=text).close(),
        ["A.b_c-1", "a" * 64, "a" * 65, ".a", "a/b", "é", ""],
    ),
    (
        value_types.PROVIDER_NAME,
        add_provider,
        ["A_b-1", "a" * 64, "a" * 65, "_a", "a.b", ""],
    ),
    (
        value_types.KEY_VARIABLE,
        lambda ws, text: add_provider(ws, key_env=text),
        ["_MY_KEY1", "1A", "$KEY", "ghp_" + "Zq7Lm2Xv9Rt4" * 3, KEY, ""],
    ),
    (
        value_types.MODEL_NAME,
        lambda ws, text: add_provider(ws, model=text),
        ["org/model:7b", "a\nb", " "],
    ),
    (
        value_types.BASE_URL,
        lambda ws, text: add_provider(ws, base_url=text),
        ["https://[::1]:8/v1", "http://h:0", "http://h:x", "http://h/a b", "http://h?q", "h\n", ""],
    ),
    (
        value_types.STORE,
        lambda ws, text: open_store(text, None, None),
        [
            "~/a:b",
            " ",
            "s3:bucket",
            "s3://a b",
            "s3://b?endpoint=host",
            ZERO_G,
            f"{ZERO_G}&token=x",
        ],
    ),
    (
        value_types.CHAIN_ENDPOINT,
        lambda ws, text: open_account(text),
        ["localhost", "ws://localhost", "http://", "http://localhost:port", ""],
    ),
]


def complaint(check, *arguments):
    try:
        check(*arguments)
    except click.BadParameter as error:
        return error.message
    except AnymoError as error:
        return str(error)
    return None


@pytest.mark.parametrize(("value_type", "library_call", "texts"), REPEATED_RULES)
def test_a_repeated_rule_answers_as_the_library_does(ws, value_type, library_call, texts):
    for text in texts:
        expected = complaint(library_call, ws, text)
        assert complaint(value_type.convert, text, None, None) == expected, text
