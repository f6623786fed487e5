"""What is measured, and the target for each figure."""

from dataclasses import dataclass, replace

from .measure import SEND_TIMEOUT, Case


@dataclass(frozen=True)
class Target:
    """A figure of `case`, or its ratio to a figure of `against`. With no bound it is only reported."""

    text: str
    case: Case
    figure: str
    against: Case | None = None
    against_figure: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    # The difference between the two figures, in place of their ratio.
    is_difference: bool = False


def on(gateway, case):
    return replace(case, gateway=gateway)


def workloads(stored):
    reads = Case("distinct reads")
    cached = Case("cached reads", load="cached", size=1000)
    batches = Case("batches of 100", load="batches", size=100)
    large = Case("1 MB replies", load="traces", size=10**6, connections=16)
    huge = Case("50 MB replies", load="traces", size=50 * 10**6, connections=4)
    crowd = replace(huge, label="50 MB replies, 100 at once", connections=100, may_refuse=True)
    logs = Case("1 MB of logs", load="logs", size=10**6, connections=16)
    mix = Case("a dApp's mix", load="mix", connections=1)
    agreed = Case("providers at 5 and 20 ms", gateway="two agree", delays=(5, 20), connections=4)
    slower = Case("providers at 20 ms", delays=(20, 20), connections=4)
    far = Case("HTTPS providers 20 ms away", tls=True, delays=(20, 20), connections=1000, may_refuse=True)
    calm = replace(far, label="the same, 150 callers", connections=150)
    dead = Case("primary dead", primary="dead")
    silent = Case("primary goes silent", primary="silent")
    sends = Case("durable sends", load="sends")
    flood = Case("sends, overloaded", load="flood", size=100, connections=600, may_refuse=True)
    connections = Case("640 connections", connections=640)
    providers = Case("20 providers", providers=20)
    few, many = (Case(f"sends, {count:,} stored", load="sends", stored=count) for count in [stored // 10, stored])
    find_in_few, find_in_many = (
        Case(f"lookups, {count:,} stored", load="lookups", stored=count, connections=1)
        for count in [stored // 10, stored]
    )
    return {
        "reads": [
            Target("distinct reads: calls/s against nginx", reads, "calls", on("nginx", reads), at_least=0.9),
            Target("distinct reads: calls/s against Blutgang", reads, "calls", on("Blutgang", reads), at_least=1.6),
            Target("distinct reads: calls/s against the baseline", reads, "calls", on("baseline", reads), at_least=1),
            Target("distinct reads: peak MB", reads, "memory", at_most=40),
            Target("distinct reads: % of calls hedged", reads, "to_standby", at_most=2),
        ],
        "tls": [
            Target("HTTPS, 1,000 callers: CPU per call against nginx", far, "cpu", on("nginx", far), at_most=1),
            Target("HTTPS, 150 callers: ms added", calm, "p50", on("none", calm), at_most=1, is_difference=True),
        ],
        "cached": [
            Target("cached reads: calls/s against nginx", cached, "calls", on("nginx", cached), at_least=1.25),
            Target("cached reads: calls/s against Blutgang", cached, "calls", on("Blutgang", cached)),
        ],
        "batches": [Target("batches of 100: calls/s against single calls", batches, "calls", reads, at_least=4)],
        "large": [
            Target("1 MB replies: MB/s against nginx", large, "megabytes", on("nginx", large), at_least=0.5),
            Target("50 MB replies: MB/s against nginx", huge, "megabytes", on("nginx", huge), at_least=0.6),
            Target("50 MB replies, 100 at once: peak MB", crowd, "memory", at_most=200),
        ],
        "checks": [
            Target("distinct reads: calls/s against no checks", reads, "calls", on("no checks", reads), at_least=0.97),
            Target("1 MB of logs: calls/s against no checks", logs, "calls", on("no checks", logs), at_least=0.8),
            Target("a dApp's mix: provider calls against no checks", mix, "spent", on("no checks", mix), at_most=1.02),
        ],
        "agreement": [
            Target("agreement: delay added against the slower provider's", agreed, "added", slower, "p50", at_most=1),
        ],
        "dead": [Target("primary dead: calls/s against healthy", dead, "calls", reads, at_least=0.9)],
        "silent": [
            Target("primary goes silent: slowest call, ms", silent, "slowest", at_most=80),
            Target("the same with nginx", on("nginx", silent), "slowest"),
        ],
        "sends": [
            Target("durable sends: calls/s", sends, "calls", at_least=2000),
            Target("durable sends: CPU against a small read's", sends, "cpu", reads, at_most=5),
            Target("the disk's own syncs/s", sends, "disk_syncs"),
        ],
        "overload": [
            Target("overload: sends offered against capacity", flood, "offered", sends, "calls", at_least=10),
            Target("overload: sends taken against capacity", flood, "calls", sends, at_least=0.5),
            Target("overload: seconds until a send is taken again", flood, "recovery", at_most=SEND_TIMEOUT),
        ],
        "connections": [Target("10x the connections: CPU per call", connections, "cpu", reads, at_most=1.5)],
        "providers": [Target("10x the providers: CPU per call", providers, "cpu", reads, at_most=1.5)],
        "stored": [
            Target("10x the stored transactions: CPU per send", many, "cpu", few, at_most=1.5),
            Target("10x the stored transactions: lookup time", find_in_many, "p50", find_in_few, at_most=1.5),
        ],
    }
