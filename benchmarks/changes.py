"""What the catalog costs a run, and what it saves a change."""

import json
import shutil
import statistics
import sys

from benchmarks import corpora, real_corpora
from benchmarks.measure import OUT, RUNS, Command, Cost, in_turn, of_earlier, once, tpuprep
from benchmarks.speed import SPEECH_COMMANDS, translation_of


def catalog() -> None:
    """A run cannot do without its catalog, so this needs a checkout from before there was one."""
    commands = {
        "10 hours of MP3": tpuprep("asr", "--input", real_corpora.lossy("mp3", 7200)),
        "105,829 WAV clips": tpuprep("keywords", "--input", corpora.clips(SPEECH_COMMANDS)),
        "1 M pairs": translation_of(corpora.pairs(1_000_000)),
    }
    for name, command in commands.items():
        if not (earlier := of_earlier(command)):
            raise real_corpora.NoSamples("it needs a checkout of version 0.3.0. Set BENCH_EARLIER to its folder.")
        ours, theirs = in_turn({name: command, "without a catalog": earlier}).values()
        print(f"  => time x {ours.seconds / theirs.seconds:.3f}, CPU x {ours.cpu / theirs.cpu:.3f}", flush=True)


def correction() -> None:
    """Ten transcripts are corrected, in a copy of the manifest."""
    manifest, copy = real_corpora.lossy("mp3", 7200), corpora.ROOT / "corrected.jsonl"
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    command, builds, updates = tpuprep("asr", "--input", copy, "--audio-root", manifest.parent), [], []
    for _ in range(RUNS):
        shutil.copy(manifest, copy)
        builds.append(once(command).seconds)
        corrected = [row | {"text": row["text"][1:]} if number % 720 == 7 else row for number, row in enumerate(rows)]
        copy.write_text("".join(json.dumps(row) + "\n" for row in corrected))
        updates.append(_updated(command).seconds)
        assert json.loads((OUT / "dataset.json").read_text())["appends"][0]["removed"] == {"train": 10}
    build, update = statistics.median(builds), statistics.median(updates)
    print(f"  => the update takes {update:.1f} s and a new dataset {build:.1f} s, which is {update / build:.2f} of it")


def update_growth() -> None:
    """An update that finds nothing changed, at ten times the size."""
    for name, commands in {
        "10,000 clips": [tpuprep("keywords", "--input", corpora.clips(count)) for count in (10_583, SPEECH_COMMANDS)],
        "100,000 pairs": [translation_of(corpora.pairs(count)) for count in (100_000, 1_000_000)],
    }.items():
        costs = []
        for command in commands:
            once(command)
            costs.append(_updated(command))
            assert "appends" not in json.loads((OUT / "dataset.json").read_text())
        small, large = costs
        print(f"  {name}: {small}; x 10: {large}")
        whole, working = large.seconds / small.seconds, large.working / small.working
        print(f"  => time x {whole:.2f}, and x {working:.2f} after the imports")


def lookup() -> None:
    """Commands that read only the catalog."""
    once(translation_of(corpora.pairs(1_000_000)))
    for words in (["--id", "text.src:500000"], ["--where", "source LIKE 'abc %'"]):
        cost = once([sys.executable, "-m", "launch", "inspect", OUT, *words], keeps_output=True)
        print(f"  inspect {words[0]} among 1 M pairs: {cost.seconds:.2f} s")


def _updated(command: Command) -> Cost:
    return once([*command, "--update"], keeps_output=True)
