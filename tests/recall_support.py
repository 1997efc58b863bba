import tempfile
from pathlib import Path

from support import hook, write


def crowd(ws, count=400):
    """Add more new notes than any start has room for."""
    with tempfile.TemporaryDirectory() as folder:
        notes = {
            f"n{n}.md": f"Service s{n}x keeps its report in bucket b{n}x" for n in range(count)
        }
        write(Path(folder), notes)
        ws.memory.import_folder(folder, approve=True)


class Conversation:
    """Sends one agent's events, and returns the context that each brings."""

    def __init__(self, ws, session="s", **fields):
        self.ws, self.session, self.fields = ws, session, {"cwd": str(ws.root), **fields}

    def send(self, event, **fields):
        return hook(self.ws, event, self.session, **self.fields | fields)

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text):
        return self.send("UserPromptSubmit", prompt=text)

    def read(self, path, tool="Read"):
        return self.send("PostToolUse", tool_name=tool, tool_input={"file_path": str(path)})

    def before(self, command):
        return self.send("PreToolUse", tool_name="Bash", tool_input={"command": command})

    def ran(self, command, id="1", output="ok"):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id}
        return self.send("PostToolUse", tool_response=output, **call)

    def failed(self, command, error, id="1"):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id}
        return self.send("PostToolUseFailure", error=f"Exit code 1\n{error}", **call)
