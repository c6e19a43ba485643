"""Timing whole commands."""

import concurrent.futures
import contextlib
import dataclasses
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks.corpora import ROOT

OUT = Path(os.environ.get("BENCH_OUT", ROOT)) / "tpuprep-bench-out"  # Removed before a run, unless that changes it.
RUNS = int(os.environ.get("BENCH_RUNS", 3))
CORES = sorted(os.sched_getaffinity(0))[:2]
PEERS = Path(__file__).parent / "peers"
_SAMPLED_EVERY = 0.5
_PEER_PACKAGES = ["torch==2.13.0", "lhotse", "urllib3", "datasets", "transformers"]

Command = Sequence[object]


@dataclasses.dataclass(frozen=True)
class Cost:
    """Seconds on the clock and of CPU, and the peak of the whole process tree's resident memory in GB.

    `working` is the seconds from the first line printed, which tpuprep prints once it has imported and forked.
    """

    seconds: float
    cpu: float
    memory: float
    working: float

    def __str__(self) -> str:
        memory = f", {self.memory:.2f} GB" if self.memory else ""
        return f"{self.seconds:.1f} s, {self.cpu:.0f} s CPU{memory}"


def tpuprep(job: str, *arguments: object) -> Command:
    return [sys.executable, "-m", "launch", job, "--output", OUT, *arguments]


def of_earlier(command: Command) -> Command | None:
    """A command of tpuprep, as run by the checkout that $BENCH_EARLIER names, if it names one."""
    folder = os.environ.get("BENCH_EARLIER")
    return ["env", f"--chdir={folder}", *command] if folder else None


def peer(script: str, *arguments: object, torch: bool = False) -> Command:
    return [torch_python() if torch else sys.executable, PEERS / script, *arguments]


def torch_python() -> Path:
    """Lhotse and Whisper's processor need PyTorch, so they get an environment of their own."""
    folder = ROOT / "torch"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *_PEER_PACKAGES], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def _warm(command: Command) -> None:
    """Reads the corpora that a command names, so that every run finds them in the page cache."""
    paths = [word.relative_to(ROOT) for word in command[1:] if isinstance(word, Path) and word.is_relative_to(ROOT)]
    for corpus in {ROOT / path.parts[0] for path in paths} - {OUT}:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(corpus) for name in names]
        subprocess.run(["xargs", "-0", "-P8", "cat"], input="\0".join(files), text=True, stdout=subprocess.DEVNULL)


def once(command: Command, memory: bool = True, keeps_output: bool = False) -> Cost:
    """Watching the `memory` takes a little of a core, which a run on one core of two does not miss."""
    if not keeps_output:
        shutil.rmtree(OUT, ignore_errors=True)
    _warm(command)
    os.sync()  # So that no run pays for the writes of the one before it.
    environment = os.environ | {"NO_GCE_CHECK": "true"}
    if "torch" in str(command[0]):
        environment["OMP_NUM_THREADS"] = "1"  # PyTorch's workers are three times slower without.
    words, before, began, peak = list(map(str, command)), _busy_seconds(), time.perf_counter(), 0
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as process:
        with concurrent.futures.ThreadPoolExecutor(1) as listener:
            heard = listener.submit(_listen, process)
            while concurrent.futures.wait([heard], _SAMPLED_EVERY).not_done:
                peak = max(peak, _resident(process.pid) if memory else 0)
        spoke, ended, printed = heard.result()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{printed.decode()[-2000:]}")
    return Cost(ended - began, _busy_seconds() - before, peak / 1e9, ended - spoke)


def _busy_seconds() -> float:
    """How long the cores have worked. A command's own account lacks the workers that it does not wait for."""
    times = psutil.cpu_times(percpu=True)
    return sum(times[core].user + times[core].system for core in CORES)


def _listen(process: subprocess.Popen[bytes]) -> tuple[float, float, bytes]:
    """When a process printed its first line, when it ended, and all that it printed."""
    assert process.stdout
    first, spoke = process.stdout.readline(), time.perf_counter()
    rest = process.stdout.read()
    process.wait()
    return spoke, time.perf_counter(), first + rest


def _resident(root: int) -> int:
    """The bytes of a process and those below it. A page that several share is divided among them (PSS)."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [psutil.Process(root), *psutil.Process(root).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def in_turn(commands: Mapping[str, Command], runs: int = RUNS, memory: bool = True) -> dict[str, Cost]:
    """The median cost of each command. They take turns, so that a slow minute falls on all of them."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            costs[name].append(once(command, memory))
    medians = {}
    for name, each in costs.items():
        medians[name] = Cost(*map(statistics.median, zip(*map(dataclasses.astuple, each), strict=True)))
        print(f"  {name}: {medians[name]}   (runs: {', '.join(f'{cost.seconds:.1f}' for cost in each)})", flush=True)
    return medians
