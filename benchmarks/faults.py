"""Kills a run at seeded points, and checks what is left and what the same command then gives.

Usage: python -m benchmarks.faults FOLDER POINTS

A point is a moment just before the run renames or removes a file. Half of the runs replace an older
dataset, and half of the points lie in the commit. Each run is a fork, which saves importing TensorFlow.
"""

import os
import random
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import tensorflow as tf

from beam_pipeline import driver  # noqa: F401  (imported once, before the forks)
from beam_pipeline.dataset.output import damage, listed_files
from beam_pipeline.dataset.tfrecords import read_records
from beam_pipeline.files.manifests import read_manifest
from launch import cli


def _run(arguments: list[str], output: Path, kill_at: int | None = None) -> tuple[int, list[str]]:
    """The exit status, and the files in the output that the run renamed or removed."""
    log = output.parent / "changes"
    log.write_text("")
    if not (child := os.fork()):
        changes = iter(range(1 << 30))

        def watch(event: str, details: tuple[Any, ...]) -> None:
            if event in ("os.rename", "os.remove", "shutil.rmtree") and str(details[0]).startswith(str(output)):
                if next(changes) == kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                with open(log, "a") as file:
                    print(details[event == "os.rename"], file=file)

        sys.addaudithook(watch)
        os.environ["TMPDIR"] = str(output.parent)
        os.dup2(os.open(output.parent / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        os.dup2(1, 2)
        os._exit(cli.main([*arguments, "--output", str(output)]))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), log.read_text().splitlines()


def _content(output: Path) -> Any:
    """The dataset's parsed records and rejects; None if there is no dataset. One that is not whole raises."""
    if (manifest := read_manifest(str(output))) is None:
        return None
    if faults := [fault for file in listed_files(manifest) if (fault := damage(str(output), file, thorough=True))]:
        raise AssertionError(f"The dataset only looks whole: {faults}")
    records = {
        name: [
            tf.train.Example.FromString(r)
            for s in split["shards"]
            for r in read_records(f"{output}/{s['path']}", "none")
        ]
        for name, split in manifest["splits"].items()
    }
    return records, (output / "rejects.jsonl").read_text()


def _files(output: Path) -> list[str]:
    return sorted(str(path.relative_to(output)) for path in output.rglob("*") if path.is_file())


def faults(folder: Path, points: int) -> None:
    noise = np.random.default_rng(0)
    for number in range(60):
        (label := folder / "clips" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        soundfile.write(label / f"{number}.wav", noise.uniform(-0.5, 0.5, 4000), 16_000)
    (folder / "clips/a/broken.wav").write_bytes(b"RIFF")
    job = [
        "keywords",
        "--input",
        str(folder / "clips"),
        "--max-seconds",
        "0.25",
        "--max-reject-rate",
        "0.5",
        "--overwrite",
    ]
    arguments, output, old = [*job, "--num-shards", "4", "--holdout", "test=0.3"], folder / "out", folder / "old"
    assert _run([*job, "--num-shards", "3", "--seed", "1"], old)[0] == 0

    def start(overwriting: bool) -> None:
        shutil.rmtree(output, ignore_errors=True)
        if overwriting:
            shutil.copytree(old, output)

    draws = random.Random(0)
    for overwriting in (False, True):
        start(overwriting)
        status, changes = _run(arguments, output)
        assert status == 0, (folder / "log").read_text()
        wanted, files = _content(output), _files(output)
        commit = changes.index(f"{output}/.staging/commit.json")
        early, late = points // 4, points // 2 - points // 4
        for point in sorted(draws.sample(range(commit), early) + draws.sample(range(commit, len(changes)), late)):
            start(overwriting)
            assert _run(arguments, output, point)[0] == -signal.SIGKILL
            left = _content(output)
            state = (
                "no" if left is None else "the new" if left == wanted else "the old" if left == _content(old) else None
            )
            assert state, f"Killed at {point}, the dataset is neither the old one nor the new one"
            assert state == "the old" or point > commit or not overwriting, "The old dataset went before the commit"
            assert _run(arguments, output)[0] == 0, (folder / "log").read_text()
            assert _content(output) == wanted, f"Killed at {point}, the rerun differs"
            assert _files(output) == files, f"Killed at {point}, the rerun differs"
            place = f"{'overwrite' if overwriting else 'first run'}, {'in' if point >= commit else 'before'} the commit"
            print(f"  point {point} of {len(changes)} ({place}): left {state} dataset; the rerun matches", flush=True)


if __name__ == "__main__":
    faults(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
