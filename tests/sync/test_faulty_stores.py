"""A store that refuses, ignores or lacks something is named for it."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from support import run, run_json
from sync_support import S3_ENVIRONMENT, files_of

from anymo import AnymoError
from anymo.sync.engine import Engine

DENIED = "<Code>AccessDenied</Code><Message>Access Denied</Message>"


class FaultyS3(ThreadingHTTPServer):
    """As much of S3 as a sync needs, with the faults that a real server cannot be given."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"s3://memory?endpoint=http://127.0.0.1:{self.server_port}"
        self.objects, self.ignored_header, self.refuses_deletes = {}, None, None

    def blobs(self):
        return {key for key in self.objects if key.startswith("blobs/")}

    def e_tag(self, key):
        return f'"{hashlib.sha256(self.objects[key]).hexdigest()[:32]}"'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "list-type" in self.path:
            entry = "<Key>{}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
            found = "".join(f"<Contents>{entry.format(k)}</Contents>" for k in self.server.blobs())
            self._reply(200, f"<ListBucketResult>{found}</ListBucketResult>".encode())
        elif self.key in self.server.objects:
            self._reply(200, self.server.objects[self.key])
        else:
            self._reply(404, b"<Error><Code>NoSuchKey</Code></Error>")

    def do_PUT(self):
        data, exists = self._body(), self.key in self.server.objects
        del self.headers[self.server.ignored_header or ""]
        wanted = self.headers["If-Match"]
        is_stale = wanted and not (exists and wanted == self.server.e_tag(self.key))
        if is_stale or (self.headers["If-None-Match"] and exists):
            self._reply(412, b"<Error><Code>PreconditionFailed</Code></Error>")
        else:
            self.server.objects[self.key] = data
            self._reply(200, b"")

    def do_POST(self):
        keys = re.findall("<Key>(.*?)</Key>", self._body().decode())
        if self.server.refuses_deletes == "the request":
            self._reply(403, f"<Error>{DENIED}</Error>".encode())
            return
        if self.server.refuses_deletes == "each key":
            results = [f"<Error><Key>{key}</Key>{DENIED}</Error>" for key in keys]
        else:
            results = [f"<Deleted><Key>{key}</Key></Deleted>" for key in keys]
            for key in keys:
                self.server.objects.pop(key, None)
        self._reply(200, f"<DeleteResult>{''.join(results)}</DeleteResult>".encode())

    @property
    def key(self):
        return urlsplit(self.path).path.removeprefix("/memory/")

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        if self.key in self.server.objects:
            self.send_header("ETag", self.server.e_tag(self.key))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server():
    with FaultyS3() as started:
        threading.Thread(target=started.serve_forever, daemon=True).start()
        yield started
        started.shutdown()


@pytest.mark.parametrize("refused", ["the request", "each key"])
def test_blobs_that_cannot_be_deleted_are_reported_until_they_go(ws, operator, server, refused):
    ws.memory.save("db", "zebrabase")
    Engine(ws, operator).sync(server.url)
    before = server.blobs()
    server.refuses_deletes = refused
    ws.memory.forget("db")
    done = run("sync", cwd=ws.root)
    assert "3 old blobs not deleted" in done.stdout and "Access Denied" in done.stderr
    assert "3 old blobs in the store" in run("status", cwd=ws.root).stdout
    assert run_json("sync", cwd=ws.root)["undeleted_blobs"] == 3
    server.refuses_deletes = None
    assert Engine(ws, operator).sync().undeleted_blobs == 0
    assert len(before - server.blobs()) == 3 and ws.status()["sync"]["undeleted_blobs"] == 0


def test_a_folder_that_keeps_a_blob_is_reported_too(ws, sync, store):
    ws.memory.save("db", "zebrabase")
    sync(ws)
    before = set(files_of(store / "blobs"))
    ws.memory.forget("db")
    stray = store / "blobs" / ("0" * 64)
    stray.mkdir()  # Nothing can unlink it.
    assert sync(ws, reupload=True).undeleted_blobs == 1
    assert not before & set(files_of(store / "blobs"))


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_server_that_ignores_a_condition_gets_nothing(ws, operator, server, header):
    server.ignored_header = header
    ws.memory.save("db", "Postgres")
    for _ in range(2):
        with pytest.raises(AnymoError, match="ignores conditional writes"):
            Engine(ws, operator).sync(server.url)
    assert server.objects == {"probe": b""}
    assert ws.status()["sync"]["undeleted_blobs"] == 0


def test_a_missing_bucket_is_not_taken_for_an_empty_store(ws, operator, s3):
    engine = Engine(ws, operator)
    for action in (engine.restore, engine.sync):
        with pytest.raises(AnymoError, match="there is no bucket misspelt"):
            action(f"s3://misspelt/agent?endpoint={s3}")
