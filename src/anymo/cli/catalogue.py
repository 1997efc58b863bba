"""Every command, under the job that it does, in the order of `anymo --help`.

The summaries are here, and not with the commands, so that help need not import any of them.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    """A command's module under commands/, and its line of help."""

    module: str
    summary: str


SECTIONS = {
    "Every day": {
        "remember": Entry("remember", "Save a rule or a fact."),
        "search": Entry("search", "Search files, commits, memory and past conversations."),
        "review": Entry("memory_review", "Approve or reject what agents have proposed."),
        "connect": Entry("connect", "Give your coding agents this memory."),
        "doctor": Entry("doctor", "Check that it all works, and say how to mend what does not."),
    },
    "Memory": {
        "memory": Entry("memory", "List, edit, import, share and forget memories."),
        "recall": Entry("recall", "Show which memories a task would be given, and why."),
        "console": Entry("console", "Review, replay and search in a browser."),
        "learn": Entry("learn", "Propose memories from recorded conversations."),
    },
    "Conversations and other recorded runs": {
        "runs": Entry("runs", "List the runs."),
        "show": Entry("runs", "Show a run's timeline."),
        "import": Entry("coding_agents", "Import conversations from transcripts."),
        "compact": Entry("coding_agents", "Boil a run down to what is needed to go on."),
        "forget": Entry("runs", "Erase the content of a run or of some of its events."),
        "prune": Entry("upkeep", "Erase the content of old runs, to free space."),
    },
    "The workspace": {
        "status": Entry("workspace", "Show what is indexed or skipped, and what waits for you."),
        "trust": Entry("workspace", "Accept the memory and plugins that came with a clone."),
        "init": Entry("workspace", "Make a folder a workspace."),
        "index": Entry("workspace", "Rebuild the search index from scratch."),
        "verify": Entry("runs", "Check that the log has not been changed."),
        "backup": Entry("upkeep", "Copy the log and artifacts to another folder."),
        "restore": Entry("upkeep", "Go back to a backup, or rebuild memory from a sync store."),
    },
    "For scripts and applications": {
        "query": Entry("search", "Another name for `search`."),
        "context-pack": Entry("search", "Gather passages for a task within a token budget."),
        "prefix": Entry("prefix", "Print the memory that a model starts a run with."),
        "tool-search": Entry("tools", "Find the tools that fit a task."),
        "users": Entry("users", "List, review and forget your app's users."),
        "mcp-serve": Entry("mcp_serve", "Serve search and memory to an agent over MCP."),
        "mcp-token": Entry("mcp_serve", "Make one user's token for mcp-serve --http."),
        "hook": Entry("coding_agents", "Handle a coding agent's event. `connect` sets this up."),
    },
    "The built-in agent": {
        "run": Entry("run", "Have a model work on a task, or talk with it."),
        "resume": Entry("run", "Answer a run, or go on with one that has stopped."),
        "provider": Entry("provider", "Set up the models that `run` uses."),
        "skill": Entry("skill", "Save a run as a skill, and run it again."),
    },
    "Other machines and owners": {
        "log": Entry("log", "Move the log to or from a team's PostgreSQL server."),
        "operator": Entry("operator", "Make or show the key that encrypts what you sync."),
        "sync": Entry("sync", "Merge with a store, and upload what changed, encrypted."),
        "audit": Entry("sync", "Verify the synced activity log, and replay its tool calls."),
        "transfer": Entry("transfer", "Hand the agent to a new owner, without your own memory."),
        "anchor": Entry("anchor", "Record each sync in a token on a chain."),
    },
    "Parallel work": {
        "runtime": Entry("runtime", "Run an external agent in a git worktree."),
        "swarm": Entry("swarm", "Run tasks in parallel, each isolated until it is merged."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
