"""A run on Dask workers in separate network namespaces, some of which lose their network.

Each namespace stands for a host. The leader's has the scheduler and a bridge, to which a veth pair
joins each worker's. None has a link to this machine's own network. They share its files.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from harness import SOURCE, table, universe, written

import phenoz
from phenoz.mock import Effects

WORKERS, SUBNET = 3, "10.17.0"
SCHEDULER = f"tcp://{SUBNET}.100:8786"
ROWS, CHUNK_ROWS = 30_000, 1000
SIZES = {"galaxies": ROWS, "deep_galaxies": 5000, "injections": 3}
MOST_SECONDS = 600
#: When a worker's link goes down: as it assigns galaxies, and as it idles after the last task.
CUTS = {1: ("Assigning galaxies", 5), 2: ("Writing assignments", ROWS // CHUNK_ROWS)}


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True, capture_output=True, text=True)


def make_hosts(stack):
    """Return the namespaces of the leader and then the workers. `stack` deletes them."""
    prefix = f"phenoz-{uuid.uuid4().hex[:8]}"
    leader, *workers = hosts = [f"{prefix}-{number}" for number in range(WORKERS + 1)]
    for host in hosts:
        ip("netns", "add", host)
        stack.callback(ip, "netns", "delete", host)
        ip("-n", host, "link", "set", "lo", "up")
    ip("-n", leader, "link", "add", "eth0", "up", "type", "bridge")
    ip("-n", leader, "address", "add", f"{SUBNET}.100/24", "dev", "eth0")
    for number, host in enumerate(workers, start=1):
        peer = "type", "veth", "peer", "name", "eth0", "netns", host
        ip("-n", leader, "link", "add", f"port{number}", "up", "master", "eth0", *peer)
        ip("-n", host, "address", "add", f"{SUBNET}.{number}/24", "dev", "eth0")
        ip("-n", host, "link", "set", "eth0", "up")
    return hosts


@contextmanager
def python_on(host, *arguments):
    command = ["ip", "netns", "exec", host, sys.executable, *map(str, arguments)]
    quiet = os.environ | {"DASK_LOGGING__DISTRIBUTED": "critical"}
    with subprocess.Popen(command, env=quiet, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def lead(config):
    """Run on the leader's host, cut the links, and print the longest pause after each cut."""
    cuts, pauses, last = dict(CUTS), {}, time.monotonic()

    def note_pause():
        nonlocal last
        if pauses:
            latest = next(reversed(pauses))
            pauses[latest] = max(pauses[latest], time.monotonic() - last)
        last = time.monotonic()

    def progress(description, done, total):
        note_pause()
        for number, moment in list(cuts.items()):
            if moment == (description, done):
                ip("link", "set", f"port{number}", "down")
                pauses[cuts.pop(number)[0]] = 0.0

    phenoz.run(config, progress=progress)
    note_pause()
    print(json.dumps(pauses))


def run_across(hosts, config):
    """Return the pause after each cut, or None if the run fails."""
    no_dashboard = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    dask = "-m", "dask"
    worker = "--interface", "eth0", "--no-nanny", "--nthreads", 1, "--memory-limit", 0
    with ExitStack() as stack:
        stack.enter_context(
            python_on(hosts[0], *dask, "scheduler", "--host", SCHEDULER, *no_dashboard)
        )
        for host in hosts[1:]:
            stack.enter_context(python_on(host, *dask, "worker", SCHEDULER, *worker, *no_dashboard))
        leader = stack.enter_context(python_on(hosts[0], __file__, config))
        printed = leader.communicate(timeout=MOST_SECONDS)[0]
        return None if leader.returncode else json.loads(printed)


def contents(folder):
    """Return what must not depend on the engine."""
    found = {f"`{name}`": (folder / name).read_bytes() for name in ("summary.json", "nz.fits")}
    with np.load(folder / "ensemble.npz") as arrays:
        found["`ensemble.npz`"] = {name: values.tobytes() for name, values in arrays.items()}
    return found | {"The assignments": phenoz.Results.open(folder).assignments()}


def main():
    with ExitStack() as stack:
        try:
            hosts = make_hosts(stack)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            reason = str(getattr(error, "stderr", error)).strip()
            return None, [f"Network namespaces need Linux, root and iproute2's `ip`: {reason}"]
        survey = stack.enter_context(written(universe(SOURCE, 1, Effects(), **SIZES)))
        phenoz.run(survey.config(output="local"))
        compute = {"engine": "dask", "scheduler": SCHEDULER, "workers": WORKERS}
        config = survey.config(output="dask", compute=compute | {"chunk_rows": CHUNK_ROWS})
        if (pauses := run_across(hosts, config)) is None:
            return False, ["The run across hosts failed."]
        local, across = (contents(survey.folder / name) for name in ("local", "dask"))
    same = {name: across[name] == local[name] for name in local}
    return all(same.values()) and len(pauses) == len(CUTS), [
        table(
            ["A host was cut off during", "Longest pause that followed"],
            [[step, f"{seconds:.0f} s"] for step, seconds in pauses.items()],
        ),
        table(
            ["Result", "Against a local run's"],
            [[name, "Identical" if equal else "**Different**"] for name, equal in same.items()],
        ),
    ]


if __name__ == "__main__":
    lead(Path(sys.argv[1]))
