"""Running the command, and reading its output with none of our code."""

import contextlib
import csv
import html.parser
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import tensorflow as tf

import tpuprep
from beam_pipeline import TranslationSettings
from beam_pipeline.files import storage
from beam_pipeline.jobs.plan import plan
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.jobs.steps.base import Corpus, before_tallies, fold
from beam_pipeline.readers.rows import in_groups
from launch.cli import main

REPOSITORY = Path(__file__).parent.parent
RATE = 16_000
_COPIED = tempfile.TemporaryDirectory()


def command(*arguments):
    """The exit status and all that is printed, from a run in this process."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        status = main([str(argument) for argument in arguments])
    return status, printed.getvalue()


def prepare(job, output, *arguments):
    """The loaded dataset, with what the run printed as `printed`."""
    status, printed = command(job, "--output", output, *arguments)
    assert status == 0, printed
    data = tpuprep.load(output)
    data.printed, data.path = printed, Path(output)
    return data


def refusal(job, output, *arguments, status=1):
    """The message of a run that must fail and leave no dataset."""
    found, printed = command(job, "--output", output, *arguments)
    assert found == status, printed
    assert "Traceback" not in printed
    assert not (Path(output) / "dataset.json").exists()
    return printed[printed.index("tpuprep: ") :]


def opened(settings):
    """The job, and its readers."""
    return plan(resolve(settings), copied=_COPIED.name)


def tables_of(job, readers):
    reads = (job.reading.read(reader, group) for reader in readers for group in in_groups(reader.sections()))
    return [read.rows for some in reads for read in some if len(read.rows)]


def rows_of(settings):
    """The rows that the readers give, before any check, with no pipeline."""
    return [row for rows in tables_of(*opened(settings)) for row in rows.to_pylist()]


def checked(job, rows):
    """A table after the job's first steps, which need no tally."""
    return fold(before_tallies(job.steps), rows, Corpus())


def indexed(job, rows):
    """A table after all the job's steps, as if it were the whole corpus."""
    rows = checked(job, rows)
    return fold(job.steps[len(before_tallies(job.steps)) :], rows, Corpus(job.census(rows)))


def admitted(settings):
    """The same after the holdout and the checks that need only the row."""
    job, readers = opened(settings)
    return [row for rows in tables_of(job, readers) for row in checked(job, rows).to_pylist()]


def clean_environment(**more):
    """Importing tf.Transform has set a variable here that a user's fresh process would not have."""
    return {name: value for name, value in os.environ.items() if name != "TF_USE_LEGACY_KERAS"} | more


def python(*arguments, env=None, cwd=None):
    """What a fresh process prints."""
    words = [str(word) for word in (sys.executable, *arguments)]
    done = subprocess.run(words, capture_output=True, text=True, env=clean_environment(**env or {}), cwd=cwd)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def records(directory, split="train"):
    """Each record as a dict, in stored order. TensorFlow's reader checks the framing's checksums."""
    manifest = json.loads((Path(directory) / "dataset.json").read_text())
    compression = "GZIP" if manifest["settings"]["compression"] == "gzip" else ""
    paths = [f"{directory}/{shard['path']}" for shard in manifest["splits"][split]["shards"]]
    rows = []
    for record in tf.data.TFRecordDataset(paths, compression).as_numpy_iterator():
        row = {}
        for name, feature in tf.train.Example.FromString(record).features.feature.items():
            values, shape = getattr(feature, feature.WhichOneof("kind")).value, manifest["features"][name]["shape"]
            if manifest["features"][name].get("role") == "compact_frames":
                row[name] = values[0]
                continue
            if any(feature.get("from") == name for feature in manifest["features"].values()):
                row[name] = np.frombuffer(values[0], "<i2") / 32768
                continue
            values = [value.decode() for value in values] if feature.HasField("bytes_list") else values
            array = np.array(values, np.float32 if feature.HasField("float_list") else None)
            row[name] = array.reshape([size or -1 for size in shape]) if shape else array.item()
        rows.append(row)
    return rows


def by_id(directory, split="train"):
    return {row["id"]: row for row in records(directory, split)}


def rejects(directory):
    return [json.loads(line) for line in (Path(directory) / "rejects.jsonl").read_text().splitlines()]


def reasons(directory):
    return {row["id"]: row["reason"] for row in rejects(directory)}


def findings(directory):
    return [json.loads(line) for line in (Path(directory) / "findings.jsonl").read_text().splitlines()]


def assert_same_records(first, second, tolerance=0.0):
    splits = [list(json.loads((Path(d) / "dataset.json").read_text())["splits"]) for d in (first, second)]
    assert splits[0] == splits[1]
    for split in splits[0]:
        for ours, theirs in zip(records(first, split), records(second, split), strict=True):
            assert ours.keys() == theirs.keys()
            for name, value in ours.items():
                if getattr(value, "dtype", None) == np.float32:
                    np.testing.assert_allclose(value, theirs[name], rtol=0, atol=tolerance)
                else:
                    np.testing.assert_array_equal(value, theirs[name])


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def tone(seconds=1.0, hz=440, rate=RATE):
    return 0.5 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def write(path, content, rate=RATE, **options):
    """Writes text, bytes or audio, making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(path, content, rate, **options)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def numpy_stft(samples, total=RATE):
    padded = np.pad(samples[:total], (0, max(total - len(samples), 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 255)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(255), 256))


def first(count, batches):
    return list(itertools.islice(batches, count))


def same_batches(found, expected, tolerance=0.0):
    pairs = list(zip(found, expected, strict=True))
    assert pairs
    for ours, theirs in pairs:
        assert ours.keys() == theirs.keys()
        for name, value in ours.items():
            assert (value.dtype, value.shape) == (theirs[name].dtype, theirs[name].shape), name
            if value.dtype == np.float32:
                np.testing.assert_allclose(value, theirs[name], rtol=0, atol=tolerance, err_msg=name)
            else:
                assert (value == theirs[name]).all(), name


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, text):
        self.text += text


def copy_tree(source, target):
    for entry in storage.walk(str(source)):
        storage.copy(entry.path, str(target) + entry.path.removeprefix(str(source)))


def pairs_in(path, **settings):
    return [
        row["reason"] or (row["source"], row["target"]) for row in rows_of(TranslationSettings(input=path, **settings))
    ]


def as_csv(rows, **options):
    csv.writer(file := io.StringIO(), **options).writerows(rows)
    return file.getvalue()
