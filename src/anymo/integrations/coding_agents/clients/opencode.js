// Passes OpenCode's events to `anymo hook --client opencode`, and its replies to the model.
// `anymo connect opencode` writes this file, and replaces any change to it.
import { execFile } from "node:child_process";

const HOOK = [];
const MILLISECONDS = 20000;
const NOT_STARTED = { systemMessage: "Anymo did not start. Run anymo connect again." };

// Gives the reply to an event, or an empty one if Anymo is gone or fails.
function call(event) {
  return new Promise((resolve) => {
    const options = { timeout: MILLISECONDS, windowsHide: true };
    const child = execFile(HOOK[0], HOOK.slice(1), options, (error, output) => {
      try {
        resolve(JSON.parse(output));
      } catch {
        resolve(error && event.hook_event_name === "SessionStart" ? NOT_STARTED : {});
      }
    });
    child.stdin?.on("error", () => {});
    child.stdin?.end(JSON.stringify(event));
  });
}

// OpenCode turns a handler's exception into the failure of a prompt or a tool call.
function neverFailing(handlers) {
  const guarded = {};
  for (const [name, handler] of Object.entries(handlers)) {
    guarded[name] = (...values) => handler(...values).catch(() => {});
  }
  return guarded;
}

function textOf(parts) {
  const texts = parts.filter((part) => part.type === "text" && !part.synthetic);
  return texts.map((part) => part.text).join("\n");
}

// OpenCode does not load a plugin that exports anything but functions.
export const Anymo = async ({ client, directory }) => {
  const parents = new Map(); // Of each session; a subagent's has one.
  const starts = new Map(); // What each session is told in every request.
  const answers = new Map();
  const failures = new Map(); // What a failed call brought, until the next result can carry it.
  const calls = new Map(); // Each session's latest call, since its events must keep their order.

  async function parentOf(session) {
    if (!parents.has(session)) {
      // A session that is resumed was created before this plugin started.
      const found = await client?.session?.get({ path: { id: session } }).catch(() => {});
      parents.set(session, found?.data?.parentID);
    }
    return parents.get(session);
  }

  async function topOf(session) {
    const parent = await parentOf(session);
    return parent ? topOf(parent) : session;
  }

  // Gives the context that the event brings, if any.
  function send(session, name, nameInASubagent, fields) {
    const sending = Promise.resolve(calls.get(session)).then(async () => {
      const top = await topOf(session);
      const reply = await call({
        hook_event_name: top === session ? name : nameInASubagent,
        session_id: top,
        agent_id: top === session ? undefined : session,
        cwd: directory,
        ...fields,
      });
      if (reply.systemMessage) {
        const body = { message: reply.systemMessage, variant: "info" };
        client?.tui?.showToast({ body })?.catch(() => {});
      }
      return reply.hookSpecificOutput?.additionalContext;
    });
    calls.set(session, sending.catch(() => {}));
    return calls.get(session);
  }

  function begin(session, source) {
    starts.set(session, send(session, "SessionStart", "SubagentStart", { source }));
  }

  function startOf(session) {
    if (!starts.has(session)) begin(session, "startup");
    return starts.get(session);
  }

  function sendResult(session, id, tool, input, result) {
    const name = "error" in result ? "PostToolUseFailure" : "PostToolUse";
    return send(session, name, name, { tool_use_id: id, tool_name: tool, tool_input: input, ...result });
  }

  const argumentsOf = new Map(); // Earlier versions do not repeat them after a call.

  return neverFailing({
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const start = sessionID && (await startOf(sessionID));
      if (start) system.push(start);
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      startOf(sessionID);
      const typed = textOf(parts);
      // `opencode run` puts quotes round a prompt, which would then not count as the user's words.
      const prompt = { prompt: process.argv.includes("run") ? typed.replace(/^"(.*)"$/s, "$1") : typed };
      const text = await send(sessionID, "UserPromptSubmit", "UserPromptSubmit", prompt);
      if (text) {
        // A part that lacks one of the three ids fails the prompt. They are sorted by id.
        const id = `${parts.at(-1).id}a`;
        parts.push({ id, sessionID, messageID: message?.id, type: "text", text, synthetic: true });
      }
    },

    "tool.execute.before": async ({ callID }, { args }) => {
      argumentsOf.set(callID, args);
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const input = args ?? argumentsOf.get(callID);
      argumentsOf.delete(callID);
      const output = result.output ?? textOf(result.content); // An MCP tool has the latter.
      const status = result.metadata?.exit;
      const outcome = status ? { error: `Exit code ${status}\n${output}` } : { tool_response: output };
      const earlier = failures.get(sessionID) ?? [];
      failures.delete(sessionID);
      const brought = [...earlier, sendResult(sessionID, callID, tool, input, outcome)];
      const text = (await Promise.all(brought)).filter(Boolean).join("\n");
      if (text && result.output === undefined) result.content.push({ type: "text", text });
      else if (text) result.output += `\n\n${text}`;
    },

    "experimental.text.complete": async ({ sessionID }, { text }) => {
      answers.set(sessionID, text);
    },

    "shell.env": async (_input, { env }) => {
      env.ANYMO_ACTOR = "agent";
    },

    event: async ({ event: { type, properties } }) => {
      const { sessionID, info, part } = properties;
      if (type === "session.created") {
        parents.set(info.id, info.parentID);
      } else if (type === "session.compacted") {
        answers.delete(sessionID); // That was the summary.
        if (!parents.get(sessionID)) begin(sessionID, "compact");
      } else if (type === "session.idle") {
        const answer = { last_assistant_message: answers.get(sessionID) };
        answers.delete(sessionID);
        await send(sessionID, "Stop", "SubagentStop", answer);
      } else if (part?.type === "tool" && part.state.status === "error" && argumentsOf.delete(part.callID)) {
        // A tool that throws has no result to add to.
        const { input, error } = part.state;
        const brought = sendResult(part.sessionID, part.callID, part.tool, input, { error });
        failures.set(part.sessionID, [...(failures.get(part.sessionID) ?? []), brought]);
      }
    },

    // `opencode run` exits as soon as this is done.
    dispose: async () => {
      const conversations = [...starts.keys()].filter((session) => !parents.get(session));
      await Promise.all(calls.values());
      await Promise.all(conversations.map((session) => send(session, "SessionEnd")));
    },
  });
};
