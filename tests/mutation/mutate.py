"""Shows that the simulations' checks can fail: they must notice each safeguard that mutations.toml takes out."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# All that the library and its unit tests read when they are compiled.
SOURCES = ["src", "docs", "config", "fuzz/seeds"]
MANIFESTS = ["Cargo.toml", "Cargo.lock"]
SCHEDULES = 5000

SWITCH = """
fn is_mutant(name: &str) -> bool {
    static CHOSEN: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap());
    *CHOSEN == name
}
"""


def copy_with(mutations, folder):
    shutil.rmtree(folder, ignore_errors=True)
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, copy_function=shutil.copy)
    # Under a version of its own, so that cargo never takes this build for the real one.
    for name in MANIFESTS:
        text = (ROOT / name).read_text()
        (folder / name).write_text(re.sub(r'(name = "backstop"\nversion = )".*"', r'\1"0.0.0-mutant"', text))
    for name, mutation in mutations.items():
        path = folder / mutation["file"]
        text = path.read_text()
        if text.count(mutation["old"]) != 1:
            sys.exit(f"{name}: its `old` text does not occur exactly once in {mutation['file']}")
        path.write_text(text.replace(mutation["old"], mutation["new"].replace("MUTANT", f'crate::is_mutant("{name}")')))
    with (folder / "src/lib.rs").open("a") as library:
        library.write(SWITCH)


def build(folder, target):
    command = ["cargo", "test", "--locked", "--lib", "--no-run", "--message-format=json-render-diagnostics"]
    built = subprocess.run([*command, "--target-dir", target], cwd=folder, stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, built.stdout.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def first_violation(program, simulation, mutant, schedules):
    """The violation and its seed, or None."""
    settings = {"MUTANT": mutant, "SIMULATION_SCHEDULES": str(schedules)}
    command = [program, f"{simulation}::simulation::no_schedule"]
    run = subprocess.run(command, env=settings, capture_output=True, text=True)
    found = re.search(
        r"^((?:[RW]\d|Cost): .*?)(?:, at \d+ ms|: Record).*?SIMULATION_SEED=(\d+)", run.stdout, re.M | re.S
    )
    if (found is None) != (run.returncode == 0):
        sys.exit(f"{mutant}: the simulation did not run to its end:\n{run.stdout}{run.stderr}")
    return found and found.groups()


def main():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    mutations = tomllib.loads(Path(__file__).with_name("mutations.toml").read_text())
    copy_with(mutations, target / "mutant")
    program = build(target / "mutant", target)
    for simulation in ["tx", "read"]:
        if violation := first_violation(program, simulation, "none", 100):
            sys.exit(f"with no safeguard taken out: {violation}")
    missed = []
    for name, mutation in mutations.items():
        found = first_violation(program, mutation.get("simulation", "tx"), name, SCHEDULES)
        violation, seed = found or ("not noticed", "none")
        print(f"{name}: {violation} (seed {seed})", flush=True)
        if not violation.startswith(mutation["caught_as"]):
            missed.append(name)
    if missed:
        sys.exit(f"not caught as expected: {', '.join(missed)}")


main()
