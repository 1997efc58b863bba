"""`anymo run` with no task, on a real terminal."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager

from agent_support import state_of, wait_until
from scripted import Say, call
from support import ANYMO

CTRL_A, CTRL_C, CTRL_D = "\x01", "\x03", "\x04"
# The terminal becomes the controlling one, so that Ctrl-C is a signal. Then Anymo takes over.
TAKE_THE_TERMINAL = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, descriptor, child):
        self.descriptor, self.child, self.unread = descriptor, child, b""

    def sees(self, text):
        while text.encode() not in self.unread:
            self.unread += os.read(self.descriptor, 4096)
        self.unread = self.unread.partition(text.encode())[2]

    def types(self, keys, after="> "):
        self.sees(after)
        # Python's readline misses a Ctrl-C that comes between its prompt and its wait for a key.
        wait_until(lambda: state_of(self.child.pid).startswith(b"S"))
        os.write(self.descriptor, keys.encode())


@contextmanager
def terminal_with(*arguments, cwd):
    ours, theirs = pty.openpty()
    command = [ANYMO[0], "-c", TAKE_THE_TERMINAL, *ANYMO, *arguments]
    env = os.environ | {"TERM": "xterm", "INPUTRC": os.devnull}
    with subprocess.Popen(command, cwd=cwd, env=env, stdin=theirs) as child:
        os.close(theirs)
        try:
            yield Terminal(ours, child)
        finally:
            child.kill()
            os.close(ours)


def test_a_conversation_is_one_run_that_outlasts_ctrl_c_and_a_kill(ws, model):
    listing = [("shell", {"command": f"ls {flag}"}) for flag in ("-a", "-l")]
    touch = call("shell", command="touch made")
    model.script = [Say("So far", cut="hang"), touch, Say(calls=listing), touch, "Fine.", "Back."]
    with terminal_with("run", cwd=ws.root) as terminal:
        terminal.types("\r", after="> ")
        terminal.types(f"it{CTRL_A}rename \r")
        terminal.types(CTRL_C, after="So far")
        terminal.sees("Interrupted.")
        terminal.types("\x1b[200~two\rlines\x1b[201~\r")
        terminal.types("yes, but\r", after="[y/N]: ")
        terminal.types("use ls instead\r", after="[y/N]: ")
        terminal.sees("`shell:ls *`")
        terminal.types("a\r", after="[y/N]: ")
        terminal.sees("touch made")
        terminal.types(CTRL_C, after="[y/N]: ")
        terminal.sees("A call waits.")
        terminal.types("leave it\r")
        terminal.sees("Fine.")
        terminal.sees("> ")
    (run,) = ws.runs.list()
    with terminal_with("resume", run.id, cwd=ws.root) as terminal:
        terminal.types("still there?\r")
        terminal.sees("Back.")
        terminal.types(CTRL_D)
        terminal.sees(f"anymo resume {run.id[:12]}")
        assert terminal.child.wait() == 0
    messages = model.request()["messages"]
    typed = [message["content"] for message in messages if message["role"] == "user"]
    assert typed == ["rename it", "two\nlines", "leave it", "still there?"]
    assert "use ls instead" in model.results()[0] and ".anymo" in model.results()[1]
    assert "denied" in model.results()[3] and not (ws.root / "made").exists()


def test_sigterm_ends_a_conversation_and_not_just_its_turn(ws, model):
    model.script = [Say("So far", cut="hang")]
    with terminal_with("run", cwd=ws.root) as terminal:
        terminal.types("hi\r")
        terminal.sees("So far")
        terminal.child.send_signal(signal.SIGTERM)
        assert terminal.child.wait() == 1
    assert ws.runs.list()[0].status == "failed"
