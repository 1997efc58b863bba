"""Runs real commands in a workspace, and keeps the lines for what they print."""

import json

from support import run

from pins import fields


class Recorder:
    """Call one with a command's name and then its arguments. It returns the JSON printed."""

    def __init__(self, root, lines=None):
        root.mkdir(exist_ok=True)
        self.root = root
        self.lines = set() if lines is None else lines
        self.env = {"ANYMO_WORKSPACE": str(root)}

    def __call__(self, name, *arguments, status=0, **options):
        """The name may end in flags that change the result's shape, as `audit --lend` does."""
        done = run(*name.split(), *arguments, "--json", cwd=self.root, env=self.env, **options)
        assert done.returncode == status, f"anymo {name}: {done.stderr}"
        results = [json.loads(line) for line in done.stdout.splitlines()]
        for result in results:
            self.keep(f"json {name}", result)
        return results[0]

    def hook(self, text):
        """Give the text to `anymo hook`, and return its reply, if any."""
        done = run("hook", cwd=self.root, env=self.env, input=text)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "{}")

    def keep(self, label, result):
        """Add the lines for the fields of a result."""
        self.lines.update(fields.of_result(label, result))

    def beside(self, folder_name):
        """Return a recorder for a new workspace next to this one, which adds to the same lines."""
        return Recorder(self.root.parent / folder_name, self.lines)
