"""Two workers against one that is held to one core, start-up aside.

The clock starts after the imports, which vary by seconds. A job of 100 examples, timed alike, is then taken off.
"""

import shlex
from collections.abc import Callable, Iterator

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


def _times(other: Callable[[Command], Command]) -> Iterator[tuple[str, float, float]]:
    """Each job's seconds past start-up: with one worker, and run the other way."""
    jobs = {
        "keywords": [tpuprep("keywords", "--input", corpora.clips(count)) for count in (50_000, 100)],
        "asr": [tpuprep("asr", "--input", corpora.utterances(hours), "--features", "kaldi") for hours in (10, 0.35)],
        "translation": [translation_of(corpora.pairs(count)) for count in (1_000_000, 100)],
    }
    for job, (large, little) in jobs.items():
        commands: dict[str, Command] = {}
        for name, command in ((job, large), (f"{job} of 100", little)):
            commands |= {f"{name}, one": _alone(command, CORES[0]), f"{name}, two": other(command)}
        one, two, one_start, two_start = (cost.working for cost in in_turn(commands, memory=False).values())
        print(f"  past the imports: {one:.1f} - {one_start:.1f} s against {two:.1f} - {two_start:.1f} s")
        yield job, one - one_start, two - two_start


def workers() -> None:
    for job, one, two in _times(lambda command: [*command, "--local-workers", 2]):
        print(f"  => {job}: two workers have {one / two:.2f} times the rate (must reach 1.7)", flush=True)


def ceiling() -> None:
    for job, one, two in _times(_side_by_side):
        print(f"  => {job}: two jobs side by side have {2 * one / two:.2f} times the rate", flush=True)
