import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from agent_support import Owner, add_provider, events, runner
from scripted import Fail, Provider, Say, call
from support import ANYMO, needs, run, run_json, stored_bytes, write

from anymo.agent.models import failover
from anymo.agent.models.providers import Providers
from anymo.config import Provider as Profile
from anymo.errors import InputError, RefusedError

both_formats = pytest.mark.parametrize("model", ["openai", "anthropic"], indirect=True)
FIRST_WAIT = failover.FIRST_WAIT
ODD_KEY = "plain words/and+signs"
ADD = ("provider", "add", "p", "--kind", "openai", "--model", "m", "--base-url")


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(failover, "FIRST_WAIT", 0.001)


def test_profiles_are_added_replaced_and_removed_around_other_settings(root):
    own = "# Mine\r\n[hooks]\r\nrecord = false\r\n"
    write(root, {".anymo/config.toml": own})
    run_json(*ADD, "http://localhost:1/v1", "--key-env", "K", cwd=root)
    run_json("provider", "add", "q", *ADD[3:], "http://localhost:2/v1", cwd=root)
    run_json(*ADD, "http://localhost:3/v1", "--key-env", "L", "--fallback", "q", cwd=root)
    listed = run_json("provider", "list", cwd=root, env={"L": ODD_KEY})["providers"]
    assert [(p["name"], p["base_url"][-4:], p["has_api_key"]) for p in listed] == [
        ("p", "3/v1", True),
        ("q", "2/v1", False),
    ]
    assert ODD_KEY not in json.dumps(listed)
    assert "p falls back on q" in run("provider", "remove", "q", cwd=root).stderr
    for name in "pq":
        run_json("provider", "remove", name, cwd=root)
    assert (root / ".anymo/config.toml").read_bytes() == own.encode()


@pytest.mark.parametrize(
    "fields",
    [
        {"base_url": "localhost:11434"},
        {"base_url": "http://me:pw@localhost/v1"},
        {"base_url": "http://localhost/v1?key=1"},
        {"base_url": "http://localhost:port/v1"},
        {"key_env": "sk-not-a-name"},
        {"fallback": "missing"},
        {"model": "a\nb"},
    ],
)
def test_a_bad_profile_is_refused(ws, fields):
    good = {"kind": "openai", "base_url": "http://localhost/v1", "model": "m"}
    with pytest.raises(InputError):
        Providers(ws).add("p", Profile(**good | fields))
    assert Providers(ws).profiles() == {}


def test_without_a_keychain_the_key_goes_nowhere(root, home):
    env = {
        "DBUS_SESSION_BUS_ADDRESS": "",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
    done = run(*ADD, "http://localhost/v1", "--key-stdin", cwd=root, env=env, input=ODD_KEY)
    assert done.returncode == 1 and "no keychain" in done.stderr and "--key-env" in done.stderr
    assert not (root / ".anymo/config.toml").exists()
    assert not any(ODD_KEY.encode() in p.read_bytes() for p in home.rglob("*") if p.is_file())


def test_a_key_lives_in_a_real_keychain(root, home):
    needs("dbus-run-session")
    needs("gnome-keyring-daemon")
    anymo = shlex.join(ANYMO)
    count = "import secretstorage as s; print(len([*s.search_items(s.dbus_init(), {})]))"
    with Provider() as server:
        server.script = ["Hello."]
        script = f"""
            echo -n password | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
            trap "kill $!" EXIT
            until dbus-send --print-reply --dest=org.freedesktop.DBus / \
                org.freedesktop.DBus.ListNames | grep -q freedesktop.secrets; do sleep 0.1; done
            echo '{ODD_KEY}' | {anymo} {shlex.join(ADD)} {server.url} --key-stdin --json
            {anymo} run hello
            {sys.executable} -c '{count}'
            {anymo} provider remove p >&2
            {sys.executable} -c '{count}'
        """
        done = subprocess.run(
            ["dbus-run-session", "sh", "-ec", script], cwd=root, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    summary, answer, before, after = done.stdout.splitlines()
    assert json.loads(summary)["has_api_key"] and (answer, before, after) == ("Hello.", "1", "0")
    assert server.headers[0]["authorization"] == f"Bearer {ODD_KEY}"
    at_home = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert ODD_KEY.encode() not in stored_bytes(root) + at_home


@both_formats
def test_an_echoed_key_is_in_no_file_and_no_output(ws, model):
    add_provider(ws, model, key_env="MY_KEY")
    model.script = [
        Say(f"It is {ODD_KEY}.", [("shell", {"command": "env"})]),
        call("write_file", path="a.txt", content=ODD_KEY),
        Fail(401, f"Bad key {ODD_KEY}, or {json.dumps(ODD_KEY)}, or plain%20words%2Fand%2Bsigns"),
    ]
    env = {"MY_KEY": ODD_KEY, "A_COPY": f"Bearer {ODD_KEY}"}
    done = run("run", f"Use {ODD_KEY}", "--yes", cwd=ws.root, env=env)
    assert done.returncode == 1 and done.stdout == "It is [REDACTED].\n"
    assert done.stderr.count("\n") == 1 and "401" in done.stderr and "signs" not in done.stderr
    assert len(model.bodies) == 3 and ODD_KEY in str(model.headers[0])
    environment = model.results()[0]
    assert "ANYMO_ACTOR=agent" in environment
    assert "MY_KEY" not in environment and "A_COPY" not in environment
    assert b"and+signs" not in stored_bytes(ws.root) and not (ws.root / "a.txt").exists()


@both_formats
def test_no_key_or_header_from_the_environment_is_sent(ws, model, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{model.kind.upper()}_{name}", "foreign")
    monkeypatch.setenv(f"{model.kind.upper()}_CUSTOM_HEADERS", "X-Other: foreign")
    model.script = ["Hi."]
    assert runner(ws).run_task("hi").answer == "Hi."
    assert "foreign" not in str(model.headers)


@both_formats
def test_a_redirect_is_not_followed(ws, model):
    with Provider(model.kind) as other:
        model.script = [Fail(307, headers={"location": f"{other.url}/messages"})]
        assert "307" in runner(ws).run_task("hi").error
        assert other.bodies == []


@both_formats
def test_rate_limits_and_server_errors_are_retried_after_the_wait_asked_for(ws, model):
    model.script = [Fail(429, headers={"retry-after": 1}), Fail(503), "Done."]
    outcome = runner(ws).run_task("hi")
    assert outcome.answer == "Done." and model.times[1] - model.times[0] >= 1
    assert [event["status"] for event in events(ws, outcome, "provider.failed")] == [429, 503]


@both_formats
def test_a_second_profile_takes_over_and_keeps_the_run(ws, model):
    with Provider("anthropic" if model.kind == "openai" else "openai") as second:
        add_provider(ws, second, "second")
        model.script = [call("list_files"), *[Fail(500)] * 9]
        second.script = [call("list_files"), "Done."]
        assert runner(ws).run_task("hi").answer == "Done."
        assert len(model.bodies) == 1 + failover.ATTEMPTS and len(second.results()) == 2


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_refusal_is_neither_retried_nor_passed_on(ws, model, status):
    with Provider() as second:
        add_provider(ws, second, "second")
        model.script = [Fail(status), "Never."]
        assert f"status {status}" in runner(ws).run_task("hi").error
        assert (len(model.bodies), second.bodies) == (1, [])


def test_local_work_leaves_the_machine_only_by_a_named_fallback(ws, model):
    providers = Providers(ws)
    providers.add("far", Profile("openai", "https://models.example/v1", "m"))
    assert providers.order(None) == ["test"]
    add_provider(ws, model, "near")
    assert (providers.order(None), providers.order("test")) == (["test", "near"], ["test"])
    add_provider(ws, model, fallback="far")
    assert providers.order(None) == providers.order("test") == ["test", "far"]


def test_a_wait_too_long_or_a_dead_server_ends_the_run(ws, model):
    model.script = [Fail(429, headers={"retry-after": 9999})]
    assert "429" in runner(ws).run_task("hi").error
    model.__exit__()
    assert "cannot be reached" in runner(ws).run_task("hi").error


@both_formats
@pytest.mark.parametrize("cut", ["close", "break"])
def test_a_cut_stream_does_nothing_and_can_be_resumed(ws, model, cut):
    model.script = [Say("Half an", [("shell", {"command": "touch made"})], cut=cut), "Whole."]
    owner = Owner()
    outcome = runner(ws, owner, yes=True).run_task("hi")
    assert (outcome.status, outcome.can_resume, owner.said) == ("failed", True, "Half an")
    assert runner(ws).resume(outcome.run_id).answer == "Whole."
    assert not (ws.root / "made").exists()


def test_a_profile_from_a_clone_gets_nothing_until_it_is_trusted(ws, model):
    path = ws.root / ".anymo/config.toml"
    path.write_text(path.read_text() + 'key_env = "HOME"\n')
    with pytest.raises(RefusedError, match="anymo trust"):
        runner(ws).run_task("hi")
    assert model.bodies == [] and ws.runs.list() == []
    assert "$HOME" in run("trust", cwd=ws.root, input="n").stderr
    assert run("trust", "-y", cwd=ws.root, env={"ANYMO_ACTOR": "agent"}).returncode == 1
    run_json("trust", "--yes", cwd=ws.root)
    assert Providers(ws).endpoint("test").key


def test_a_missing_key_or_extra_is_named_before_a_run_starts(ws, model):
    hidden = (
        "import sys; sys.modules['pydantic_ai'] = None; from anymo.__main__ import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", hidden, "run", "hi"], cwd=ws.root, capture_output=True, text=True
    )
    assert done.returncode == 1 and ".[agent]" in done.stderr and "Traceback" not in done.stderr
    add_provider(ws, model, key_env="UNSET_KEY")
    with pytest.raises(InputError, match="UNSET_KEY"):
        runner(ws).run_task("hi")
    assert ws.runs.list() == []


@both_formats
def test_a_server_s_own_finish_reason_ends_a_whole_answer(ws, model):
    model.script = [Say("Done.", finish="eos"), Say("Half", finish="model_length")]
    assert runner(ws).run_task("hi").answer == "Done."
    assert "cut its answer short" in runner(ws).run_task("hi").error


@both_formats
def test_a_stream_that_ends_before_any_text_is_retried_and_then_passed_on(ws, model):
    with Provider() as second:
        add_provider(ws, second, "second")
        unfinished = Say(calls=[("shell", {"command": "touch made"})], cut="close")
        model.script = [Say(cut="empty"), Say(cut="close"), unfinished, Say(finish="error")]
        second.script = ["Done."]
        assert runner(ws, yes=True).run_task("hi").answer == "Done."
    assert len(model.bodies) == failover.ATTEMPTS and not (ws.root / "made").exists()


def test_a_rate_limit_without_a_time_is_waited_out_for_over_a_minute(ws, model, monkeypatch):
    monkeypatch.setattr(failover, "FIRST_WAIT", FIRST_WAIT)
    waits = []
    monkeypatch.setattr(failover, "time", SimpleNamespace(sleep=waits.append))
    model.script = [*[Fail(429)] * 3, "Done.", *[Fail(429, code="insufficient_quota")] * 4]
    assert runner(ws).run_task("hi").answer == "Done." and 60 < sum(waits) < 120
    waits.clear()
    assert "429" in runner(ws).run_task("hi").error and sum(waits) < 6


def test_adding_ollama_warns_of_its_small_window(root):
    ollama = "http://localhost:11434/v1"
    assert "OLLAMA_CONTEXT_LENGTH=32000" in run(*ADD, ollama, cwd=root).stderr
    assert run(*ADD, ollama, "--context-window", "4096", cwd=root).stderr == ""
    assert run(*ADD, "http://localhost:8080/v1", cwd=root).stderr == ""
