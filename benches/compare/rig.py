"""Processes pinned to a core, and what they cost. Each one ends when its `with` block does."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

*_, LOAD_CORE, GATEWAY_CORE = sorted(os.sched_getaffinity(0))
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATIENCE = 60


class Invalid(Exception):
    """A run did not do the work that its figures would claim."""


def pinned(core, command):
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


@contextmanager
def running(core, command, **options):
    with subprocess.Popen(pinned(core, command), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def call(port, method, *params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}", body, {"content-type": "application/json"})
    with HTTP.open(request, timeout=PATIENCE) as response:
        return json.load(response)["result"]


def metric(port, series):
    with HTTP.open(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE) as response:
        lines = response.read().decode().splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))


def wait_until_listening(port: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            time.sleep(0.02)
    raise Invalid("the providers did not start")


def wait_until_serving(process, port):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return call(port, "eth_getBalance", "0x" + "00" * 20, "latest")
        except OSError:
            time.sleep(0.02)
    raise Invalid("the gateway did not start")


def syncs_per_second(folder):
    """How often this disk can make one page durable."""
    path = folder / "sync-probe"
    with path.open("wb", buffering=0) as file:
        started, syncs = time.monotonic(), 0
        while time.monotonic() - started < 1:
            file.write(bytes(4096))
            os.fsync(file.fileno())
            syncs += 1
    return syncs / (time.monotonic() - started)


class Upstream:
    """A running stand-in node."""

    def __init__(self, process):
        self.process = process
        self.port = int(process.stdout.readline())

    def served(self):
        return call(self.port, "bench_served")
