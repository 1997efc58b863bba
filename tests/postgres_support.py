"""A real PostgreSQL server, and a proxy that cuts connections to it."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from sync_support import free_ports

PASSWORD = "Zq7-correct-horse"


def program(name):
    places = [os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    if not (found := shutil.which(name, path=os.pathsep.join(places))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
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


class CuttingProxy:
    """Cuts the connection once, at the first request that holds `marker`."""

    def __init__(self, port, marker, when):
        self._target, self._marker, self._when = port, marker, when
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.has_cut, self.held = self._listener.getsockname()[1], False, None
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
                (server if source is client else client).sendall(data)
        server.close()
