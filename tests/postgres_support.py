"""A real PostgreSQL server, a real PgBouncer, and a proxy that cuts connections."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
from sync_support import free_ports

PASSWORD = "Zq7-correct-horse"


def program(name, product="PostgreSQL"):
    versions = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    places = [os.environ["PATH"], *versions, "/usr/sbin"]
    if not (found := shutil.which(name, path=os.pathsep.join(places))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{product} is not installed")
    return found


class Postgres:
    def __init__(self, *settings):
        program("initdb")
        self.folder, (self.port,) = Path(tempfile.mkdtemp(prefix="anymo-pg-")), free_ports(1)
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, **self._user)
        self._run("initdb", "-D", "data", "-U", "tester", "-A", "md5", "--pwfile=password", "-N")
        local = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        self._options = " ".join(f"-c {setting}" for setting in (*local, *settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", self._options)

    def stop(self):
        """As a crash would: the next start recovers from the WAL."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def url(self, database="postgres", port=None):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def sql(self, database, statement, *parameters):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as db:
            cursor = db.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, template="template1"):
        self.sql(
            "postgres", f"CREATE DATABASE {(name := 'd' + os.urandom(6).hex())} TEMPLATE {template}"
        )
        return name

    def _run(self, name, *arguments):
        command = [program(name), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)


class PgBouncer:
    """A pooler in transaction mode. Its clients take turns on `size` connections a database."""

    def __init__(self, server, size=2):
        self._program = program("pgbouncer", "PgBouncer")
        self._server, self.size, (self.port,) = server, size, free_ports(1)

    def __enter__(self):
        folder = self._server.folder
        (folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        settings = folder / f"pgbouncer-{self.port}.ini"
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={self._server.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = md5",
            "auth_file = users",
            "pool_mode = transaction",
            f"default_pool_size = {self.size}",
            "server_round_robin = 1",  # Or a lone client would always get the same connection.
            "server_idle_timeout = 5",  # Or the pools of past tests would use up the server's.
            "server_login_retry = 1",
        ]
        settings.write_text("\n".join(lines) + "\n")
        command = [self._program, "--quiet", settings]
        self._process = subprocess.Popen(command, cwd=folder, **self._server._user)
        while self._process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.01)
        pytest.fail("PgBouncer did not start")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def url(self, database="postgres"):
        return self._server.url(database, self.port)

    @contextlib.contextmanager
    def all_taken(self, database):
        """Be the pool's other clients: hold each of its connections in a transaction."""
        import psycopg

        with contextlib.ExitStack() as stack:
            url = self.url(database)
            clients = [stack.enter_context(psycopg.connect(url)) for _ in range(self.size)]
            for client in clients:
                client.execute("SELECT")
            yield clients


class CuttingProxy:
    """Cuts the connection once, at the first request that holds `marker`."""

    def __init__(self, port, marker, when):
        self._target, self._marker, self._when = port, marker, when
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.has_cut, self.held = self._listener.getsockname()[1], False, None
        self.round_trips = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                threading.Thread(target=self._relay, args=(client, server), daemon=True).start()

    def _relay(self, client, server):
        import select

        last = server
        with contextlib.suppress(OSError), client:
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if source is client and self._marker in data and not self.has_cut:
                    self.has_cut = True
                    if self._when == "delayed":
                        self.held = server, data
                        return
                    if self._when == "after":
                        server.sendall(data)
                        server.recv(1 << 16)
                    break
                self.round_trips += source is server and last is client
                last = source
                (server if source is client else client).sendall(data)
        server.close()
