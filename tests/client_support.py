"""Stand-ins for the seven clients. Each runs the hooks in the files that its client reads.

Every step returns the text that would reach the model. The events are shaped like those of the
real clients, and for Cursor and VS Code like those in their documents.
"""

import json
import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

CLAUDE_FILES = (".claude/settings.local.json",)
GITHUB_FILES = (".github/hooks/*.json",)
_NUMBERS = count()


def pascal(name):
    known = {"userPromptSubmitted": "UserPromptSubmit", "agentStop": "Stop"}
    return known.get(name, name[0].upper() + name[1:])


class ClaudeCode:
    name, title = "claude-code", "Claude Code"
    files = CLAUDE_FILES
    has_subagents = True

    def __init__(self, root):
        self.root = root
        self.session = f"{self.name}-{os.getpid()}-{next(_NUMBERS)}"
        self.transcript = Path.home() / f"{self.session}.jsonl"
        self.env = {"PATH": "", "HOME": str(Path.home())}

    def commands(self, is_meant, tool=""):
        """The configured name and the command of each hook for an event."""
        for path in (path for pattern in self.files for path in sorted(self.root.glob(pattern))):
            for name, entries in json.loads(path.read_bytes()).get("hooks", {}).items():
                for entry in entries if is_meant(name) else ():
                    if re.fullmatch(entry.get("matcher", ".*"), tool):
                        yield from ((name, each["command"]) for each in entry.get("hooks", [entry]))

    def run(self, command, sent):
        options = {
            "cwd": self.root.anchor,
            "env": self.env,
            "capture_output": True,
            "encoding": "utf-8",
        }
        return subprocess.run(command, shell=True, input=json.dumps(sent), **options)

    def common(self, name):
        return {
            "hook_event_name": name,
            "session_id": self.session,
            "cwd": str(self.root),
            "transcript_path": str(self.transcript),
            "a_new_field": [None],
        }

    def fire(self, name, **fields):
        heard = ""
        target = fields.get("tool_name") or fields.get("trigger", "")
        for _, command in self.commands(name.__eq__, target):
            heard += self.context_in(self.run(command, self.common(name) | fields), name)
        return heard

    def context_in(self, done, name):
        assert done.returncode == 0 or name.endswith("Failure"), done.stderr
        nested = json.loads(done.stdout or "{}").get("hookSpecificOutput")
        assert nested is None or nested.keys() == {"hookEventName", "additionalContext"}
        return nested["additionalContext"] if nested and nested["hookEventName"] == name else ""

    def write(self, record):
        with self.transcript.open("a") as file:
            print(json.dumps(record), file=file)

    def call(self, tool, arguments):
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"c{next(_NUMBERS)}"}

    def start(self):
        return self.fire("SessionStart", source="startup")

    def prompt(self, text):
        return self.fire("UserPromptSubmit", prompt=text)

    def read(self, path):
        call = self.call("Read", {"file_path": str(self.root / path)})
        return self.fire("PreToolUse", **call) + self.fire("PostToolUse", tool_response="x", **call)

    def edit(self, path):
        """An edit's events differ from a read's only by the tool's name."""
        return self.read(path)

    def fail(self, command, output):
        call = self.call("Bash", {"command": command})
        before = self.fire("PreToolUse", **call)
        return before + self.fire("PostToolUseFailure", error=f"Exit code 3\n{output}", **call)

    def answer(self, text):
        return self.fire("Stop", last_assistant_message=text)

    def subagent(self):
        return self.fire("SubagentStart", agent_id="a1", agent_type="explore")

    def compact(self):
        self.fire("SubagentStop", agent_id="a2", agent_type="", last_assistant_message="Summary")
        return self.fire("SessionStart", source="compact")

    def close(self):
        self.fire("SessionEnd", reason="other")


class Codex(ClaudeCode):
    name, title = "codex", "Codex"
    files = (".codex/hooks.json",)

    def read(self, path):
        return self.shell(f"cat {path}", "x", 0)

    def edit(self, path):
        call = self.call("apply_patch", {"command": f"*** Begin Patch\n*** Update File: {path}"})
        return self.fire("PostToolUse", tool_response="Exit code: 0", **call)

    def fail(self, command, output):
        return self.shell(command, output, 3)

    def shell(self, command, output, status):
        call = self.call("Bash", {"command": command})
        before = self.fire("PreToolUse", **call)
        item = {"type": "CommandExecution", "id": call["tool_use_id"], "exit_code": status}
        self.write({"type": "event_msg", "payload": {"type": "item_completed", "item": item}})
        return before + self.fire("PostToolUse", tool_response=output, **call)

    def compact(self):
        return self.fire("SessionStart", source="compact")


class Gemini(ClaudeCode):
    name, title = "gemini", "Gemini CLI"
    files = (".gemini/settings.json",)
    has_subagents = False

    def common(self, name):
        return super().common(name) | {"timestamp": "2026-03-01T09:00:00.000Z"}

    def run(self, command, sent):
        filled = re.sub(r"\$(\w+)", lambda name: self.env.get(name[1], name[0]), command)
        return super().run(filled, sent)

    def tool(self, name, arguments, output):
        self.fire("PreCompress", trigger="auto")
        result = {"llmContent": output, "returnDisplay": output}
        return self.fire("AfterTool", tool_name=name, tool_input=arguments, tool_response=result)

    def prompt(self, text):
        return self.fire("BeforeAgent", prompt=text)

    def read(self, path):
        return self.tool("read_file", {"file_path": path}, "x")

    def fail(self, command, output):
        text = f"Output: {output}\nExit Code: 3\nProcess Group PGID: 146"
        return self.tool("run_shell_command", {"command": command}, text)

    def answer(self, text):
        return self.fire("AfterAgent", prompt="", prompt_response=text)

    def compact(self):
        return self.fire("PreCompress", trigger="manual")


class Cursor(ClaudeCode):
    name, title = "cursor", "Cursor"
    files = (*CLAUDE_FILES, ".cursor/hooks.json")
    has_subagents = False

    def fire(self, name, **fields):
        sent = {
            "hook_event_name": name,
            "conversation_id": self.session,
            "cursor_version": "3.0.0",
            "workspace_roots": [str(self.root)],
            "cwd": "",
        }
        names = {name, "UserPromptSubmit" if name == "beforeSubmitPrompt" else pascal(name)}
        names.discard("PostToolUseFailure")
        tool = fields.get("tool_name", "").replace("Shell", "Bash")
        heard = ""
        for _, command in self.commands(names.__contains__, tool):
            done = self.run(command, sent | fields)
            if not name.endswith("Failure"):
                assert done.returncode == 0 and "permission" not in json.loads(done.stdout)
            heard += json.loads(done.stdout or "{}").get("additional_context", "")
        return heard

    def start(self):
        return self.fire("sessionStart", session_id=self.session)

    def prompt(self, text):
        return self.fire("beforeSubmitPrompt", prompt=text, attachments=[])

    def read(self, path):
        call = self.call("Read", {"file_path": str(self.root / path)})
        return self.fire("postToolUse", tool_output='{"content_length": 1}', **call)

    def fail(self, command, output):
        call = self.call("Shell", {"command": command})
        self.fire("preToolUse", **call)
        result = json.dumps({"output": output, "exitCode": 3})
        return self.fire("postToolUse", tool_output=result, **call)

    def answer(self, text):
        return self.fire("afterAgentResponse", text=text) + self.fire("stop", status="completed")

    def compact(self):
        return self.fire("preCompact", trigger="auto")

    def close(self):
        self.fire("sessionEnd", reason="completed")


class VSCode(ClaudeCode):
    name, title = "vscode", "VS Code"
    files = (*GITHUB_FILES, *CLAUDE_FILES)

    def fire(self, name, **fields):
        sent = self.common(name) | {"timestamp": "2026-03-01T09:00:00.000Z"} | fields
        hooks = self.commands(lambda configured: pascal(configured) == name, "Bash")
        return "".join(self.context_in(self.run(command, sent), name) for _, command in hooks)

    def start(self):
        return self.fire("SessionStart", source="new")

    def read(self, path):
        call = self.call("read_file", {"filePath": str(self.root / path)})
        return self.fire("PreToolUse", **call) + self.fire("PostToolUse", tool_response="x", **call)

    def fail(self, command, output):
        call = self.call("run_in_terminal", {"command": command})
        before = self.fire("PreToolUse", **call)
        text = f"{output}\n\nCommand exited with code 3"
        return before + self.fire("PostToolUse", tool_response=text, **call)

    def answer(self, text):
        self.write({"type": "assistant.message", "data": {"content": text, "toolRequests": []}})
        self.write({"type": "assistant.turn_end", "data": {}})
        return self.fire("Stop", stop_hook_active=False)

    def compact(self):
        return self.fire("PreCompact", trigger="auto")

    def close(self):
        pass


class Copilot(ClaudeCode):
    name, title = "copilot", "Copilot CLI"
    files = (*CLAUDE_FILES, *GITHUB_FILES)

    def snake(self, value):
        if not isinstance(value, dict):
            return value
        return {
            re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name): self.snake(item)
            for name, item in value.items()
        }

    def fire(self, name, **fields):
        self.env["COPILOT_CLI"] = "1"
        own = {
            "sessionId": self.session,
            "timestamp": 1772355600000,
            "cwd": str(self.root),
        } | fields
        other = self.snake(own) | {"hook_event_name": pascal(name), "timestamp": "2026-03-01T09Z"}
        if "toolName" in fields:
            tool = {"view": "Read", "bash": "Bash"}[fields["toolName"]]
            other |= {"tool_name": tool, "tool_input": other.pop("tool_args")}
        heard = ""
        hooks = self.commands(lambda each: pascal(each) == pascal(name), other.get("tool_name", ""))
        for configured, command in hooks:
            done = self.run(command, own if configured == name else other)
            assert done.returncode == 0, done.stderr
            reply = json.loads(done.stdout or "{}")
            heard += reply.get("modifiedTransformedPrompt", reply.get("additionalContext", ""))
        return heard

    def tool(self, name, arguments, output):
        self.fire("preToolUse", toolName=name, toolArgs=arguments)
        result = {"resultType": "success", "textResultForLlm": output}
        return self.fire("postToolUse", toolName=name, toolArgs=arguments, toolResult=result)

    def start(self):
        return self.fire("sessionStart", source="new")

    def prompt(self, text):
        self.fire("userPromptSubmitted", prompt=text)
        heard = self.fire("userPromptTransformed", prompt=text, transformedPrompt=f"Now: {text}")
        assert not heard or heard.startswith(f"Now: {text}\n\n")
        return heard.removeprefix(f"Now: {text}\n\n")

    def read(self, path):
        return self.tool("view", {"path": str(self.root / path)}, "x")

    def fail(self, command, output):
        text = f"{output}\n<shellId: 0 completed with exit code 3>"
        return self.tool("bash", {"command": command}, text)

    def answer(self, text):
        self.write({"type": "assistant.message", "data": {"content": text, "toolRequests": []}})
        return self.fire("agentStop", transcriptPath=str(self.transcript), stopReason="end_turn")

    def subagent(self):
        return self.fire("subagentStart", agentName="explore", agentId="a1")

    def compact(self):
        return self.fire("preCompact", trigger="auto")

    def close(self):
        self.fire("sessionEnd", reason="complete")


class OpenCode(ClaudeCode):
    name, title = "opencode", "OpenCode"

    def __init__(self, root):
        super().__init__(root)
        host = Path(__file__).with_name("opencode_host.mjs")
        self.node = subprocess.Popen(
            [shutil.which("node"), host, root / ".opencode/plugins/anymo.js"],
            cwd=root,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.fire("config")  # The plugin has loaded once this is answered.

    def fire(self, name, output=None, **fields):
        given = {"sessionID": self.session, **fields}
        print(json.dumps([name, given, output]), file=self.node.stdin, flush=True)
        return json.loads(self.node.stdout.readline())

    def tell(self, type, **properties):
        self.fire("event", event={"type": type, "properties": properties})

    def tool(self, name, arguments, output, **metadata):
        call = {"tool": name, "callID": f"c{next(_NUMBERS)}"}
        self.fire("tool.execute.before", {"args": arguments}, **call)
        result = self.fire("tool.execute.after", {"output": output, "metadata": metadata}, **call)
        assert result["output"].startswith(output)
        return result["output"].removeprefix(output).lstrip()

    def start(self, **fields):
        request = self.fire("experimental.chat.system.transform", {"system": []}, **fields)
        return "".join(request["system"])

    def prompt(self, text):
        message = {"message": {"id": "m"}, "parts": [{"id": "p", "type": "text", "text": text}]}
        _, *added = self.fire("chat.message", message)["parts"]
        assert all(part["id"] and part["sessionID"] and part["messageID"] for part in added)
        return "".join(part["text"] for part in added)

    def read(self, path):
        return self.tool("read", {"filePath": str(self.root / path)}, "x")

    def fail(self, command, output):
        return self.tool("bash", {"command": command}, output, exit=3)

    def answer(self, text):
        self.fire("experimental.text.complete", {"text": text})
        self.tell("session.idle", sessionID=self.session)
        return ""

    def subagent(self):
        self.tell("session.created", info={"id": "child", "parentID": self.session})
        return self.start(sessionID="child")

    def compact(self):
        self.tell("session.compacted", sessionID=self.session)
        return self.start()

    def close(self):
        self.node.communicate()
        assert self.node.returncode == 0


CLIENTS = {
    client.name: client for client in (ClaudeCode, Codex, Cursor, Gemini, VSCode, Copilot, OpenCode)
}


def connect(root, *names, remove=False):
    """Write or remove the settings, without the command's check that they answer."""
    from anymo.integrations.coding_agents.changes import apply
    from anymo.integrations.coding_agents.connect import setup_for
    from anymo.integrations.coding_agents.planning import Plan

    plan = Plan(remove=remove)
    for name in names:
        plan.add(setup_for(name, root))
    apply(plan.changes, lasting=[root, Path.home()])
    return plan
