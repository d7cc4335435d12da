"""Runs scenarios in forked processes, and prints each one's verdict and then its output."""

import argparse
import contextlib
import faulthandler
import importlib
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
import torch

from scenarios.registry import SCENARIOS

FOLDER = Path(__file__).parent
TOPICS = (
    "blocks",
    "counters",
    "limits",
    "streams",
    "snapshots",
    "history",
    "watching",
    "graphs",
    "compiling",
    "pools",
    "own_allocator",
    "sharing",
    "sleeping",
    "sleep_after_sharing",
    "stress",
    "pinned",
    "events",
    "devices",
    "contexts",
    "foreign_graphs",
    "accounting",
    "history_entries",
    "graph_lifetimes",
    "checkpoints",
    "graph_trees",
    "pool_lifetimes",
    "host_copies",
    "shared_storages",
    "evicted_plans",
    "parallel_programs",
)
SKIPPED = 77

for topic in TOPICS:
    importlib.import_module(f"scenarios.{topic}")


def run_here(scenario):
    faulthandler.enable()
    faulthandler.dump_traceback_later(scenario.timeout, exit=True)
    try:
        native = scenario.native and os.environ.get("KEEL_ALLOCATOR") == "native"
        backend = "native" if native else "keel"
        assert torch.cuda.get_allocator_backend() == backend, "Set KEEL_ALLOCATOR=paged."
        scenario.function()
        torch.cuda.synchronize()
    except pytest.skip.Exception as reason:
        print(reason)
        return SKIPPED
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


class Run:
    def __init__(self, scenario):
        self.name, self.start = scenario.name, time.monotonic()
        self.output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = os.fork()
        if self.process == 0:
            code = 1
            try:
                os.setpgid(0, 0)
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(self.output.fileno(), stream.fileno())
                code = run_here(scenario)
                sys.stdout.flush()
            finally:
                os._exit(code)

    def finish(self):
        """Whether it did not fail. Ends any children that it left, which would hold the GPU."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])
        verdict = {0: "passed", SKIPPED: "skipped"}.get(code, "failed")
        print(f"{verdict} {self.name} in {time.monotonic() - self.start:.1f} s")
        with self.output:
            self.output.seek(0)
            for line in self.output:
                print(line.rstrip("\n"))
        if code < 0:
            print(signal.strsignal(-code))
        sys.stdout.flush()
        return verdict != "failed"


def run_all(scenarios, jobs):
    """The names of those that failed. The longest start first."""
    waiting, running, failed = sorted(scenarios, key=lambda s: -s.timeout), {}, []
    while waiting or running:
        while waiting and len(running) < jobs:
            run = Run(waiting.pop(0))
            running[run.process] = run
        # Left unreaped, the process keeps its group's number from being reused.
        run = running.pop(os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid)
        if not run.finish():
            failed.append(run.name)
    return failed


def read_report(report):
    """The verdict and the output of each scenario in what `main` printed."""
    parts = re.split(r"^(passed|failed|skipped) (\w+) in [\d.]+ s\n", report, flags=re.MULTILINE)
    return {parts[i + 1]: (parts[i], parts[i + 2]) for i in range(1, len(parts), 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Topics: {', '.join(TOPICS)}.")
    parser.add_argument(
        "names", nargs="*", help='scenarios, topics, "fallback", "every_strategy" or "native"'
    )
    parser.add_argument(
        "--jobs", type=int, default=min(16, os.cpu_count()), help="how many at once"
    )
    options = parser.parse_args()
    names = set(options.names or TOPICS)
    if unknown := names.difference(*(s.labels for s in SCENARIOS.values())):
        parser.error(f"no scenario or topic is called {', '.join(sorted(unknown))}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    chosen, start = [s for s in SCENARIOS.values() if s.labels & names], time.monotonic()
    failed = run_all([s for s in chosen if not s.alone], options.jobs)
    failed += run_all([s for s in chosen if s.alone], 1)
    print(f"{len(failed)} of {len(chosen)} failed in {time.monotonic() - start:.0f} s", *failed)
    return int(bool(failed))
