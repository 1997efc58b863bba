"""A pattern approves what it spells out, with plain arguments for each star, and nothing more."""

import pytest
from agent_support import Owner, runner
from scripted import Say, call

from anymo.agent.owner import Decision
from anymo.agent.tool_calls.allowances import matches, the_like_of
from anymo.errors import InputError

IN_BOTH_SHELLS = [
    ("git status", "  git   status\n", True),
    ("git status", 'git "status"', True),
    ("git status", "git status -s", False),
    ("git status", "git statuses", False),
    ("pytest *", "pytest", True),
    ("pytest *", 'pytest -k "a or (b)" tests/*.py', True),
    ("pytest *", "pytest-other", False),
    ("pytest *", "./pytest", False),
    ("git * --dry-run", "git push origin --dry-run", True),
    ("git * --dry-run", "git push origin", False),
    ("npm run test:*", "npm run test:unit", True),
    ("rm build/*", "rm build/a.o", True),
    ("rm build/*", "rm build/a.o src", False),
    ("rm build/*", "rm build/../src", False),
    ("rm build/*", "rm build/.?/src", False),
    ("rm *.o", "rm build/a.o", True),
    ("rm *.o", "rm /lib/a.o", False),
    ("rm *.o", 'rm "C:\\a.o"', False),
    ("sort *.txt", "sort -onotes.txt", False),
    ("cat /tmp/*", "cat /tmp/a", True),
    ('find . -name "*.py"', "find . -name a.py", False),
    ("cd web && npm test *", "cd web&&npm test -- a", True),
    ("cd web && npm test *", "cd web || npm test", False),
    ("pytest * 2>&1 | tail", "pytest -q 2>&1 | tail", True),
    ("pytest * > out", "pytest -q > other", False),
    ("pytest * > out", "pytest -q >> out", False),
    ("echo $(date) %DATE%", "echo $(date) %DATE%", True),
    ("echo $(cat *)", "echo $(cat a; rm x)", False),
]
ONLY_IN_SH = [
    ("git *", "git commit -m 'a; b $(c) `d`\ne'", True),
    ("git *", 'git commit -m "a; b \\$(c) \\" d"', True),
    ("git *", "git log a\\;b a#b 50% a^", True),
    ("CI=1 pytest *", "CI=1 pytest -q", True),
    ("CI=* pytest", "CI=1 pytest", False),
    ("ls $HOME *", "ls $HOME -l", True),
    ("ls $HOME", "ls '$HOME'", False),
    ("rm '*'", "rm *", False),
    ("*", "make all", True),
    ("*", "PATH=. make", False),
]
ONLY_IN_CMD = [
    ("git *", 'git add src\\a.py "C:\\Program Files (x86)\\"', True),
    ("git *", "git log 'a & del x'", False),
    ("git *", "git log a\\& del x", False),
    ("git *", 'git log "a\\" & del x "', False),
    ("git *", 'git log ^" & del x ^"', False),
    ("git *", "git log %X%", False),
    ("git *", 'git log "%X%"', False),
    ("git *", "git log !X!", False),
    ("npm *", 'npm test "a & del x"', False),
]
AFTER_A_COMMAND = [
    *(f"{joint}rm x" for joint in ("; ", ";", " && ", " || ", " | ", " & ", "\n", "\r", "\\\n")),
    *(" $(rm x)", ' "$(rm x)"', " `rm x`", ' "`rm x`"', " <(rm x)", " >(rm x)", " $((1))"),
    *(" > x", ">x", " >> x", " 2> x", " < x", " &> x", " <<A\nb\nA", " <<< a", " &", " >| x"),
    *(" $X", ' "$X"', " ${X:=a}", " $'\\''; rm x; '", " # '\nrm x\n'", ' "a', " \0"),
]


@pytest.mark.parametrize(
    ("is_cmd", "cases"),
    [(False, IN_BOTH_SHELLS + ONLY_IN_SH), (True, IN_BOTH_SHELLS + ONLY_IN_CMD)],
    ids=["sh", "cmd"],
)
def test_a_pattern_follows_the_rules_of_its_shell(is_cmd, cases):
    assert [case for case in cases if matches(*case[:2], is_cmd=is_cmd) != case[2]] == []


@pytest.mark.parametrize("is_cmd", [False, True])
@pytest.mark.parametrize("pattern", ["git status", "git status*", "git status *", "git *", "*"])
def test_no_pattern_approves_what_it_does_not_spell_out(pattern, is_cmd):
    lines = [f"git status{rest}" for rest in AFTER_A_COMMAND]
    lines += ["GIT_PAGER=rm git status", "(git status)", "rm x; git status", "> x git status"]
    assert [line for line in lines if matches(pattern, line, is_cmd=is_cmd)] == []
    assert matches(pattern, "git status", is_cmd=is_cmd)


def test_the_longest_command_is_judged():
    assert not matches("a * b * c * d", "a " + "b c " * 25_000, is_cmd=False)
    assert not matches("a *", 'a "' + "\\ " * 50_000, is_cmd=False)


def test_the_like_of_a_command_is_wide_only_where_its_start_says_what_it_does():
    likes = {
        "pytest -q tests/a.py": "shell:pytest *",
        "uv run pytest": "shell:uv run pytest *",
        "git status -s": "shell:git status *",
        "git push": "shell:git push",
        "python -c 1": "shell:python -c 1",
        "pytest | tail": "shell:pytest | tail",
        "rm *": "",
    }
    assert {line: the_like_of("shell", {"command": line}) for line in likes} == likes


def test_a_run_asks_about_what_its_patterns_leave_out(ws, model):
    (ws.root / "x").touch()
    model.script = [call("shell", command="git status"), call("shell", command="git status; rm x")]
    outcome = runner(ws, allow=("shell:git *",)).run_task("hi")
    assert "rm x" in outcome.waiting_for and len(model.results()) == 1 and (ws.root / "x").exists()


def test_the_like_holds_for_the_rest_of_that_run_alone(ws, model):
    listing = [("shell", {"command": f"ls {flag}"}) for flag in ("-a", "-l")]
    model.script = [Say(calls=listing), "One.", Say(calls=listing), "Two.", Say(calls=listing)]
    owner = Owner(Decision(granted=True, allows="shell:ls *"))
    id = runner(ws, owner).run_task("hi").run_id
    assert runner(ws).resume(id, "again").answer == "Two." and len(owner.asked) == 1
    assert runner(ws).run_task("hi").status == "waiting"


@pytest.mark.parametrize("allowance", ["shell:", "shell: ", "edit_file:docs/*", "git status"])
def test_an_allowance_that_could_match_nothing_is_refused(ws, allowance):
    with pytest.raises(InputError):
        runner(ws, allow=(allowance,))


def test_a_command_given_as_a_tool_is_shown_the_form_of_a_pattern(ws):
    with pytest.raises(InputError, match=r'no tool .git status.*"shell:pytest'):
        runner(ws, allow=("git status",))
