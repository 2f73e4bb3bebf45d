"""What commands and daemons cost, measured from outside."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

import psutil

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss * 1024 / 1e6)
sys.exit(status)"""


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float


def cost(module, *arguments, statuses=(0,)):
    """One run of `python -m module`, start-up included. It must end with one of these exit statuses."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in statuses or "Traceback" in done.stderr:
        raise RuntimeError(f"{module} {arguments[0]} ended with status {done.returncode}: {done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def family(daemon):
    parent = psutil.Process(daemon.process.pid)
    return [parent, *parent.children(recursive=True)]


def memory_mb(daemon):
    """The PSS of all its processes, as on a computer where no other program shares their libraries."""
    anonymous, files = 0, {}
    for process in family(daemon):
        with suppress(psutil.Error):
            for region in process.memory_maps():
                anonymous += region.anonymous + region.swap
                files[region.path] = max(files.get(region.path, 0), region.rss - region.anonymous)
    return (anonymous + sum(files.values())) / 1e6


def written_mb(daemon):
    """In whole pages, as they go to the disk."""
    return psutil.Process(daemon.process.pid).io_counters().write_bytes / 1e6


def silenced(folder):
    """A daemon's folder in which its printed events are discarded, so that they do not count as writes."""
    folder.mkdir(parents=True)
    (folder / "events").symlink_to("/dev/null")
    return folder
