"""One run of one case: fresh processes, a warm-up, then wrk. A run that did less than it claims is an error."""

import itertools
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
import urllib.error
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import rig, stored, tls
from .gateways import GATEWAYS, GATEWAYS_OVER_TLS, RIVAL_TIMEOUT, RIVALS

LOAD_SCRIPT = Path(__file__).parent.parent / "load.lua"
# A transfer of nothing, signed as those of load.lua are.
TRANSFER = (
    f"0x02f86b0180843b9aca008502540be40082520894{'42' * 20}8080c080"
    f"a079be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798a0{'11' * 32}"
)
SALTS = itertools.count(1)
# Backstop's defaults, in seconds.
BACKSTOP_TIMEOUT = 4
SEND_TIMEOUT = 8


@dataclass(frozen=True)
class Case:
    label: str
    gateway: str = "Backstop"
    load: str = "reads"
    # Addresses for `cached`, calls for `batches` and `flood`, bytes for `traces` and `logs`.
    size: int = 1
    connections: int = 64
    providers: int = 2
    # Milliseconds that each provider takes, in order.
    delays: tuple[int, ...] = ()
    tls: bool = False
    stored: int = 0
    # The primary is "dead" from the warm-up on, or goes "silent" a second into the run.
    primary: str = "healthy"
    may_refuse: bool = False


def measure(case, options, work):
    """The run's figures, by name."""
    if not case.stored:
        return run_gateway(case, options, work, [])
    store = work / f"{case.stored}.db"
    flags = ["--store", f"sqlite://{store}"]
    if not store.exists():
        run_gateway(Case("a first send", load="sends", connections=1), Namespace(warm_up=1, seconds=1), work, flags)
        stored.fill(store, case.stored)
    stored.reset(store)
    return run_gateway(case, options, work, flags)


def run_gateway(case, options, work, flags):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work)))
        commands = [[os.environ["UPSTREAM"], delay] for delay in case.delays or [0] * case.providers]
        upstreams = [
            rig.Upstream(stack.enter_context(rig.running(rig.LOAD_CORE, command, stdout=subprocess.PIPE)))
            for command in commands
        ]
        port, admin_port, *tls_ports = rig.free_ports(2 + len(upstreams))
        providers = [upstream.port for upstream in upstreams]
        if case.tls:
            stack.enter_context(rig.running(rig.LOAD_CORE, tls.terminator(folder, tls_ports, providers)))
            providers = tls_ports
            rig.wait_until_listening(providers[0])
        command = (GATEWAYS_OVER_TLS if case.tls else GATEWAYS)[case.gateway](folder, port, admin_port, providers)
        command += flags
        log = stack.enter_context((folder / "log").open("w"))
        gateway = stack.enter_context(rig.running(rig.GATEWAY_CORE, command, cwd=folder, stdout=log, stderr=log))
        try:
            if case.gateway == "none":
                port = providers[0]
            else:
                rig.wait_until_serving(gateway, port)
            figures = drive(case, options, gateway, (port, admin_port), upstreams)
        except rig.Invalid as error:
            last_words = (folder / "log").read_text(errors="replace")[-1500:]
            raise rig.Invalid(f"{case.label}, {case.gateway}: {error}\n{last_words}") from error
    if case.load == "sends":
        figures["disk_syncs"] = rig.syncs_per_second(work)
    return figures


def drive(case, options, gateway, ports, upstreams):
    rpc_port, admin_port = ports
    port = admin_port if case.load == "lookups" else rpc_port
    primary, standby, *_ = upstreams
    seconds = options.seconds
    if case.primary == "dead":
        primary.process.kill()
    wrk(case, port, options.warm_up)
    counted = upstreams if case.primary == "healthy" else [standby]
    before = [upstream.served() for upstream in counted]
    if case.primary == "silent":
        # wrk times only the calls that end, so the run must outlast the gateway's own time limit.
        seconds = 2 + (BACKSTOP_TIMEOUT if case.gateway == "Backstop" else RIVAL_TIMEOUT)
        threading.Timer(1, primary.process.send_signal, [signal.SIGSTOP]).start()
    if case.load == "flood":
        seconds = 2 * SEND_TIMEOUT
        hashes = hashes_given(admin_port)

    spent = provider_calls(admin_port) if case.load == "mix" else 0
    cpu = rig.cpu_seconds(gateway)
    run = wrk(case, port, seconds)
    cpu = rig.cpu_seconds(gateway) - cpu

    served = [upstream.served() - earlier for upstream, earlier in zip(counted, before, strict=True)]
    calls = (run["replies"] - run["refused"]) * (case.size if case.load == "batches" else 1)
    extra = {}
    if case.load == "flood":
        # A batch is HTTP 200 if any of its sends was taken, so wrk cannot count them.
        calls = hashes_given(admin_port) - hashes
        extra = {"offered": run["replies"] * case.size / run["seconds"], "recovery": recovery(port)}
    if case.load == "mix":
        extra = {"spent": (provider_calls(admin_port) - spent) / calls}
    check(case, run, calls, sum(served))
    return extra | {
        "calls": calls / run["seconds"],
        "megabytes": (calls * case.size if case.load == "traces" else run["bytes"]) / run["seconds"] / 1e6,
        "p50": run["p50"] / 1e3,
        "added": run["p50"] / 1e3 - (case.delays or [0])[0],
        "p99": run["p99"] / 1e3,
        "slowest": run["slowest"] / 1e3,
        "cpu": cpu / calls * 1e6,
        "busy": cpu / run["seconds"] * 100,
        "memory": rig.peak_bytes(gateway) / 1e6,
        "errors": run["refused"] + run["broken"],
        "to_standby": served[-1] / calls * 100,
    }


def provider_calls(admin_port: int) -> float:
    return rig.metric(admin_port, "backstop_provider_calls_total{")


def hashes_given(admin_port):
    return rig.metric(admin_port, 'backstop_sends_total{chain="default",outcome="hash"}')


def recovery(port):
    """Seconds until a send gets its hash. Until then it must be told to try again."""
    started = time.monotonic()
    while time.monotonic() < started + rig.PATIENCE:
        try:
            rig.call(port, "eth_sendRawTransaction", TRANSFER)
            return time.monotonic() - started
        except urllib.error.HTTPError as refusal:
            if json.load(refusal)["error"]["data"]["reason"] != "outcome_unknown":
                raise rig.Invalid("a send was shed without outcome_unknown") from refusal
            time.sleep(0.05)
    raise rig.Invalid("the gateway did not recover")


def check(case, run, calls, served):
    if calls == 0:
        raise rig.Invalid(f"no call was answered: {run}")
    if case.gateway not in RIVALS and (run["broken"] or (run["refused"] and not case.may_refuse)):
        raise rig.Invalid(f"calls failed: {run}")
    # An error under HTTP 200 is quick to make, and wrk would count it as an answer.
    needed = {"cached": 0, "lookups": 0, "flood": 1, "mix": 1}.get(case.load, 1 if case.primary == "silent" else calls)
    if served < needed:
        raise rig.Invalid(f"{calls} calls were answered, but the providers served {served}")
    if case.load in ("traces", "logs") and run["bytes"] < 0.99 * calls * case.size:
        raise rig.Invalid(f"replies were short: {run}")


def wrk(case, port, seconds):
    flags = ["--threads", 1, "--connections", case.connections, "--duration", seconds, "--timeout", rig.PATIENCE]
    scheme = "https" if case.gateway == "none" else "http"
    script = ["--script", LOAD_SCRIPT, f"{scheme}://127.0.0.1:{port}", "--", case.load, next(SALTS)]
    command = rig.pinned(rig.LOAD_CORE, ["wrk", *flags, *script, case.stored or case.size])
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise rig.Invalid(f"wrk failed: {finished.stdout}{finished.stderr}")
    return json.loads(finished.stdout.splitlines()[-1])
