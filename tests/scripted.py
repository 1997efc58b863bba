"""A model provider on loopback that plays a script, in OpenAI's or Anthropic's wire format."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import reasoning_rules


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # (tool, arguments) pairs.
    # "close" ends the stream early, "empty" at once, "break" in a chunk, and "hang" never does.
    cut: str = ""
    too_long: bool = False
    finish: str = ""  # In place of the usual finish reason.
    thought: str = ""  # Sent as `reasoning_content`, or as Anthropic's thinking.
    signature: str = ""  # Of the first call as Gemini sends it, or of Anthropic's thinking.


@dataclass
class Fail:
    status: int
    message: str = "It went wrong"
    headers: dict = field(default_factory=dict)
    code: str = "error"


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


class Provider(ThreadingHTTPServer):
    """A script's entry is a Say, a Fail, a text, or a function of the request that gives one.

    `insists` names a provider in `reasoning_rules.py`, and refuses the requests that it would.
    """

    daemon_threads = True

    def __init__(self, kind="openai", insists=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind, self.script, self.bodies, self.headers, self.times = kind, [], [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.insists, self.said, self.refusals = insists, [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Tests kill the client.

    def next_step(self):
        if self.insists:
            refusal = getattr(reasoning_rules, self.insists)(self.request(), self.said)
            if refusal:
                self.refusals.append(refusal)
                return Fail(400, refusal)
        step = self.script.pop(0) if self.script else Fail(400, "The script has ended")
        return step(self.bodies[-1]) if callable(step) else step

    def request(self, number=-1):
        return json.loads(self.bodies[number])

    def results(self, number=-1):
        """The tool results that a request holds, as text."""
        messages = self.request(number)["messages"]
        if self.kind == "openai":
            return [message["content"] for message in messages if message["role"] == "tool"]
        blocks = (block for message in messages for block in message["content"])
        found = (block["content"] for block in blocks if block["type"] == "tool_result")
        return [c if isinstance(c, str) else "".join(b["text"] for b in c) for c in found]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        server.bodies.append(self.rfile.read(int(self.headers["content-length"])).decode())
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        server.times.append(time.monotonic())
        step = server.next_step()
        if not self.path.startswith(
            "/v1/chat/completions" if server.kind == "openai" else "/v1/messages"
        ):
            step = Fail(404, self.path)
        if isinstance(step, Fail):
            error = {"message": step.message, "type": "invalid_request_error", "code": step.code}
            body = json.dumps({"type": "error", "error": error}).encode()
            self._start(step.status, {"content-length": len(body), **step.headers})
            self.wfile.write(body)
        else:
            self._stream(Say(step) if isinstance(step, str) else step)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, say):
        self.server.said.append(say)
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        calls = [
            (f"id_{len(self.server.bodies)}_{n}", tool, a if isinstance(a, str) else json.dumps(a))
            for n, (tool, a) in enumerate(say.calls)
        ]
        body, end = (_openai if self.server.kind == "openai" else _anthropic)(say, calls)
        if say.cut == "empty":
            body = []
        for event in body if say.cut else body + end:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event.encode()), event.encode()))
        if say.cut == "hang":
            self.server.closing.wait(60)
        if say.cut != "break":
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = bool(say.cut)


def _pieces(text):
    size = max(7, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _openai(say, calls):
    def chunk(delta=None, finish=None, **more):
        choices = [] if more else [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return f"data: {json.dumps({**head, 'choices': choices, **more})}\n\n"

    body = [chunk({"role": "assistant"})]
    body += (chunk({"reasoning_content": piece}) for piece in _pieces(say.thought))
    body += (chunk({"content": piece}) for piece in _pieces(say.text))
    for index, (id, tool, arguments) in enumerate(calls):
        if say.signature:  # Gemini sends each call whole and without an index, and signs the first.
            whole = {
                "id": id,
                "type": "function",
                "function": {"name": tool, "arguments": arguments},
            }
            if index == 0:
                whole["extra_content"] = {"google": {"thought_signature": say.signature}}
            body.append(chunk({"tool_calls": [whole]}))
            continue
        first = {"index": index, "id": id, "type": "function", "function": {"name": tool}}
        rest = ({"index": index, "function": {"arguments": p}} for p in _pieces(arguments))
        body += (chunk({"tool_calls": [part]}) for part in (first, *rest))
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    finish = "length" if say.too_long else "tool_calls" if calls else "stop"
    return body, [chunk(finish=say.finish or finish), chunk(usage=usage), "data: [DONE]\n\n"]


def _anthropic(say, calls):
    def event(type, **fields):
        return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n"

    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    body = [event("message_start", message={**message, "usage": usage})]
    blocks = []
    if say.thought:
        block = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((block, "thinking_delta", "thinking", say.thought))
    elif say.signature:
        blocks.append(({"type": "redacted_thinking", "data": say.signature}, "", "", ""))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, "text_delta", "text", say.text))
    for id, tool, arguments in calls:
        block = {"type": "tool_use", "id": id, "name": tool, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", arguments))
    for index, (block, type, name, text) in enumerate(blocks):
        body.append(event("content_block_start", index=index, content_block=block))
        deltas = ({"type": type, name: piece} for piece in _pieces(text))
        body += (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        if block["type"] == "thinking":
            signed = {"type": "signature_delta", "signature": say.signature}
            body.append(event("content_block_delta", index=index, delta=signed))
        body.append(event("content_block_stop", index=index))
    reason = "max_tokens" if say.too_long else "tool_use" if calls else "end_turn"
    reason = say.finish or reason
    end = event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 10})
    return body, [end, event("message_stop")]
