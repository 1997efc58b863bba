"""The servers that sync is tested against. All are real, apart from 0G's storage node."""

import base64
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from agent_support import wait_until
from support import needs

PARTS = Path(sys.prefix, "parts")
S3_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-real-one"}


def part(pattern):
    if not (found := next(PARTS.glob(pattern), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`make parts` installs {pattern}")
    return found


def node(*arguments):
    needs("node")
    env = os.environ | {"NODE_PATH": str(part("node_modules"))}
    done = subprocess.run(
        ["node", *map(str, arguments)], env=env, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def serving(command, is_ready, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(command, **quiet, **options)

    def attempt():
        assert child.poll() is None, f"{command[0]} ended"
        with suppress(Exception):
            return is_ready()

    try:
        wait_until(attempt)
        yield
    finally:
        child.kill()
        child.wait()


class Chain:
    def __init__(self, url):
        from web3 import HTTPProvider, Web3

        self.url, self.web3 = url, Web3(HTTPProvider(url, exception_retry_configuration=None))
        self.eth = self.web3.eth

    def rpc(self, method, *params):
        return self.web3.manager.request_blocking(method, params)

    def fund(self, operator, wei=10**19):
        from anymo.sync.chain.account import address_of

        is_address = isinstance(operator, str)
        address = operator if is_address else address_of(operator.public.wallet)
        self.rpc("anvil_setBalance", address, hex(wei))
        return address

    def send(self, function):
        sent = function.transact({"from": self.eth.accounts[0]})
        return self.eth.wait_for_transaction_receipt(sent)

    def deploy_flow(self):
        def deploy(name, *arguments):
            built = json.loads(part(f"flow/zg_storage/*/{name}.json").read_bytes())
            kind = self.eth.contract(abi=built["abi"], bytecode=built["bytecode"])
            return kind(self.send(kind.constructor(*arguments))["contractAddress"])

        market, reward = deploy("FixedPrice"), deploy("ChunkLinearReward", 86_400)
        flow, admin = deploy("FixedPriceFlow", 0), self.eth.accounts[0]
        self.send(market.functions.initialize(10**9, flow.address, reward.address))
        self.send(reward.functions.initialize(market.address, admin, admin))
        self.send(flow.functions.initialize(market.address, 10**6))
        return flow


@contextmanager
def anvil():
    program, (port,) = part("node_modules/@foundry-rs/anvil-*/bin/anvil"), free_ports(1)
    chain = Chain(f"http://127.0.0.1:{port}")
    with serving([program, "--host", "127.0.0.1", "--port", str(port)], chain.web3.is_connected):
        yield chain


@contextmanager
def seaweedfs(folder):
    """Yields the endpoint. It has the bucket `memory`."""
    import urllib.request

    from obstore.store import S3Store

    names = [
        f"{s}.port{kind}" for s in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [part("s3/bin/weed"), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [f"-dir={folder}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-master.raftHashicorp", "-volume.max=100"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint, (key, secret) = f"http://127.0.0.1:{ports['s3.port']}", S3_ENVIRONMENT.values()

    def is_ready():
        folder = f"http://127.0.0.1:{ports['filer.port']}/buckets/memory/"
        with suppress(OSError):
            urllib.request.urlopen(urllib.request.Request(folder, method="POST"), timeout=5)
        bucket = S3Store(
            "memory",
            endpoint=endpoint,
            access_key_id=key,
            secret_access_key=secret,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )
        return bucket.put("ready", bytes(100_000))

    with serving(command, is_ready, cwd=folder, env=os.environ | S3_ENVIRONMENT):
        yield endpoint


class ZeroG(ThreadingHTTPServer):
    """An indexer at /, and two shards at /0 and /1. They take only what was paid for and proven."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, chain):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.chain = f"http://127.0.0.1:{self.server_port}", chain
        self.flow, self.lock = chain.deploy_flow(), threading.Lock()
        self.files, self.segments, self.next_block = {}, {}, 0
        self.is_trusted, self.failures, self.complaint_after_upload = False, {}, None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, shard, method, params):
        if self.failures.get(method):
            raise ValueError(self.failures[method].pop())
        if method.startswith(("zgs_getFileInfo", "zgs_upload")):
            self._read_submissions()
        nodes = [
            {"url": f"{self.url}/{n}", "config": {"numShard": 2, "shardId": n}} for n in (0, 1)
        ]
        match method, params:
            case "indexer_getShardedNodes", _:
                return {"trusted": nodes if self.is_trusted else None, "discovered": nodes}
            case "indexer_getFileLocations", [root]:
                if not any(key[0] == root for key in self.segments):
                    raise ValueError("file not found")
                return nodes
            case "zgs_getStatus", _:
                return {"logSyncHeight": 1, "networkIdentity": {"flowAddress": self.flow.address}}
            case "zgs_getShardConfig", _:
                return nodes[shard]["config"]
            case "zgs_getFileInfo", [root, _]:
                found = [seq for seq, file in self.files.items() if file["dataMerkleRoot"] == root]
                return self._info(found[0], shard) if found else None
            case "zgs_getFileInfoByTxSeq", [seq]:
                return self._info(seq, shard) if seq in self.files else None
            case "zgs_uploadSegmentsByTxSeq", [segments, seq]:
                for segment in segments:
                    self._take(self.files[seq], segment, shard)
                if self.complaint_after_upload:
                    raise ValueError(self.complaint_after_upload)
                return None
            case "zgs_downloadSegmentByTxSeq", [seq, start, end]:
                assert start % 1024 == 0 < end - start <= 1024
                data = self.segments.get((self.files[seq]["dataMerkleRoot"], start // 1024, shard))
                return data and base64.b64encode(data[: (end - start) * 256]).decode()
        raise ValueError(f"no method {method}")

    def _read_submissions(self):
        last = self.chain.eth.block_number
        if last >= self.next_block:
            for event in self.flow.events.Submit.get_logs(
                from_block=self.next_block, to_block=last
            ):
                submission = event.args.submission
                *others, root = (node["root"] for node in submission["nodes"])
                for left in reversed(others):
                    root = _keccak(left + root)
                self.files[event.args.submissionIndex] = {
                    "seq": event.args.submissionIndex,
                    "dataMerkleRoot": f"0x{root.hex()}",
                    "size": submission["length"],
                    "startEntryIndex": event.args.startPos,
                    "chunks": sum(1 << node["height"] for node in submission["nodes"]),
                }
        self.next_block = last + 1

    def _held(self, file, shard):
        segments = range(-(-file["size"] // (256 * 1024)))
        return [n for n in segments if (file["startEntryIndex"] // 1024 + n) % 2 == shard]

    def _info(self, seq, shard):
        file = self.files[seq]
        held = ((file["dataMerkleRoot"], n, shard) for n in self._held(file, shard))
        return {"tx": file, "finalized": all(key in self.segments for key in held)}

    def _take(self, file, segment, shard):
        data, index, proof = base64.b64decode(segment["data"]), segment["index"], segment["proof"]
        assert index in self._held(file, shard) and len(data) % 256 == 0
        assert (segment["root"], segment["fileSize"]) == (file["dataMerkleRoot"], file["size"])
        padded = data.ljust(min(1024, file["chunks"] - index * 1024) * 256, b"\0")
        lemma = [bytes.fromhex(node[2:]) for node in proof["lemma"]]
        reached = _root(padded)
        assert reached == lemma[0]
        for is_left, other in zip(proof["path"], lemma[1:], strict=False):
            reached = _keccak(reached + other if is_left else other + reached)
        assert f"0x{reached.hex()}" == file["dataMerkleRoot"]
        self.segments[segment["root"], index, shard] = data


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, shard = {"jsonrpc": "2.0", "id": request["id"]}, int(self.path[1:] or 0)
        try:
            with self.server.lock:
                reply["result"] = self.server.answer(
                    shard, request["method"], request.get("params")
                )
        except (ValueError, AssertionError) as error:
            reply["error"] = {"code": -32602, "message": repr(error)}
        self.send_response(200)
        self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _keccak(data):
    from eth_hash.auto import keccak

    return keccak(data)


def _root(data):
    if len(data) == 256:
        return _keccak(data)
    left = 1 << (len(data) - 1).bit_length() - 1
    return _keccak(_root(data[:left]) + _root(data[left:]))


def values(ws):
    return {item.key: item.value for item in ws.memory.list()}


def waiting(ws):
    return sorted((p.item.key, p.item.value or "") for p in ws.memory.pending())


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def anchored(ws, operator, chain):
    from anymo.sync.chain.anchoring import Anchoring

    chain.fund(operator)
    anchoring = Anchoring(ws, operator, lambda *_: None)
    anchoring.deploy(chain.url)
    return anchoring.mint(None, None)
