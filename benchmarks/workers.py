"""Two workers against one that is held to one core. Start-up is set aside by taking off a job of 100 examples."""

import shlex

from benchmarks import corpora
from benchmarks.measure import CORES, OUT, Command, in_turn, tpuprep
from benchmarks.speed import translation_of


def _alone(command: Command, core: int) -> Command:
    return ["taskset", "--cpu-list", core, *command, "--local-workers", 1]


def _side_by_side(command: Command) -> Command:
    """The whole job on each core at once. They share nothing, so this is all that the machine's second core gives."""
    copies = [_alone([OUT / str(core) if word == OUT else word for word in command], core) for core in CORES]
    first, second = (shlex.join(map(str, copy)) for copy in copies)
    return ["sh", "-c", f"{first} & {second} && wait $!", *command]  # The words at the end name the corpus to warm.


def workers() -> None:
    jobs = {
        "keywords": [tpuprep("keywords", "--input", corpora.clips(count)) for count in (50_000, 100)],
        "asr": [tpuprep("asr", "--input", corpora.utterances(hours), "--features", "kaldi") for hours in (10, 0.35)],
        "translation": [translation_of(corpora.pairs(count)) for count in (1_000_000, 100)],
    }
    ways = {
        "one": lambda command: _alone(command, CORES[0]),
        "two": lambda command: [*command, "--local-workers", 2],
        "side by side": _side_by_side,
    }
    for job, (large, little) in jobs.items():
        commands = {f"{job}, {name}": way(large) for name, way in ways.items()}
        costs = in_turn(commands | {f"{job} of 100, {name}": way(little) for name, way in ways.items()})
        one, two, apart = (costs[f"{job}, {name}"].seconds - costs[f"{job} of 100, {name}"].seconds for name in ways)
        print(f"  => {job}: two workers have {one / two:.2f} times the rate (must reach 1.7)")
        print(f"     and two jobs side by side {2 * one / apart:.2f}", flush=True)
