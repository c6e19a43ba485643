import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pyarrow as pa
import pytest

import tpuprep
from beam_pipeline.dataset import commit, layout, output, shards
from beam_pipeline.dataset.tfrecords import RecordWriter
from beam_pipeline.jobs.fitted import FittedJob
from launch import arguments
from tests import helpers, samples
from tests.helpers import REPOSITORY, assert_same_records, command, prepare, python, refusal, snapshot, tone

OPTIONS = ["--local-workers", 1, "--num-shards", 3]


@pytest.fixture
def corpus(tmp_path):
    return [*samples.arguments("keywords", tmp_path / "in"), *OPTIONS]


def fill_the_disk_at(monkeypatch, shard):
    calls, close = iter(range(1, 99)), RecordWriter.close

    def failing(self):
        if next(calls) == shard:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return close(self)

    monkeypatch.setattr(RecordWriter, "close", failing)


@pytest.mark.long
def test_kills_leave_a_whole_dataset_or_none_and_the_rerun_matches(tmp_path):
    assert python("-m", "benchmarks.faults", tmp_path, 6, cwd=REPOSITORY).count("the rerun matches") == 6


def test_after_a_full_disk_the_finished_shards_are_kept(corpus, made, tmp_path, monkeypatch):
    out = tmp_path / "out"
    fill_the_disk_at(monkeypatch, 4)
    assert "No space left on device" in refusal("keywords", out, *corpus)
    with pytest.raises(tpuprep.TpuprepError, match="unfinished"):
        tpuprep.load(out)
    staged = [path for path in out.glob(".staging/builds/*/shards/*") if path.suffix != ".rows"]
    kept = {path.stat().st_ino: path.stat().st_mtime_ns for path in staged}
    data = prepare("keywords", out, *corpus)
    final = {path.stat().st_ino: path.stat().st_mtime_ns for path in out.glob("**/part-*")}
    assert len(kept) == 3 * len(["shard", "offsets"])
    assert kept.items() < final.items()
    assert "Resuming, with 3" in data.printed
    assert_same_records(out, made("keywords").path)
    assert not (out / ".staging").exists()


@pytest.mark.long
def test_changed_input_is_never_mixed_into_an_unfinished_run(corpus, tmp_path, monkeypatch):
    fill_the_disk_at(monkeypatch, 6)
    refusal("keywords", tmp_path / "out", *corpus)
    for path in (tmp_path / "in").rglob("*.wav"):
        helpers.write(path, tone(0.2))
    data = prepare("keywords", tmp_path / "out", *corpus)
    assert "starts afresh" in data.printed
    assert {row["spectrogram_length"] for split in data.splits for row in helpers.records(data.path, split)} == {24}


def test_a_finished_run_is_repeated_without_change_and_replaced_only_when_asked(corpus, tmp_path, monkeypatch):
    out = prepare("keywords", tmp_path / "out", *corpus).path
    mine = [helpers.write(out / name, "mine") for name in ("notes.txt", "test/part-99999-of-99999.tfrecord")]
    before = snapshot(out)
    for more in ([], ["--overwrite"]):
        assert "Nothing has changed" in prepare("keywords", out, *corpus, *more).printed
        assert snapshot(out) == before
    status, printed = command("keywords", "--output", out, *corpus, "--seed", 1)
    assert status == 1
    assert "other settings" in printed
    assert "--overwrite" in printed
    helpers.write(next((tmp_path / "in/train").rglob("*.wav")), tone(0.5))
    status, printed = command("keywords", "--output", out, *corpus)
    assert status == 1
    assert "the input has changed" in printed
    assert snapshot(out) == before

    replace = [*corpus, "--splits", "train", "--num-shards", 2, "--overwrite"]
    fill_the_disk_at(monkeypatch, 2)
    assert command("keywords", "--output", out, *replace)[0] == 1
    assert command("verify", out)[0] == 0
    assert prepare("keywords", out, *replace).splits == {"train": 30}
    assert all(path.read_text() == "mine" for path in mine)
    assert len(list(out.glob("*/*.tfrecord"))) == 3


def test_changed_text_is_noticed_even_with_the_same_size_and_time(tmp_path):
    table = helpers.write(tmp_path / "t.tsv", "a\tb\n")
    prepare("translation", tmp_path / "out", "--input", table)
    was = table.stat()
    os.utime(helpers.write(table, "a\tc\n"), ns=(was.st_atime_ns, was.st_mtime_ns))
    assert "the input has changed" in command("translation", "--output", tmp_path / "out", "--input", table)[1]


def test_work_that_is_done_twice_changes_no_count(corpus, made, tmp_path, monkeypatch):
    content, planning, places = shards.ShardContent, commit.finish_commit, []
    monkeypatch.setattr(shards, "_finished", lambda *_: None)
    monkeypatch.setattr(shards, "ShardContent", lambda *arguments: places.append(arguments[2]) or content(*arguments))
    monkeypatch.setattr(commit, "finish_commit", lambda folder: planning(folder) | planning(folder))
    helpers.write(tmp_path / "in/train/low/bad.wav", b"")
    data = prepare("keywords", tmp_path / "out", *corpus, "--direct_runner_bundle_repeat", 1)
    assert len(places) == 12
    assert len(set(places)) == 6
    assert len(helpers.rejects(data.path)) == 1
    assert_same_records(data.path, made("keywords").path)
    assert command("verify", data.path)[0] == 0


def test_a_second_run_on_one_output_is_turned_away(corpus, tmp_path):
    with output.locked(str(tmp_path / "out")):
        assert "Another run is writing" in refusal("keywords", tmp_path / "out", *corpus)


@pytest.mark.long
def test_ctrl_c_is_no_traceback_and_the_same_command_finishes(corpus, made, tmp_path):
    words = [sys.executable, "-m", "launch", "keywords", "--output", tmp_path / "out", *corpus]
    with subprocess.Popen(
        list(map(str, words)),
        stderr=subprocess.PIPE,
        text=True,
        env=helpers.clean_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "labelled by folder" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().splitlines()[-1].startswith("tpuprep: interrupted")
        assert process.wait() == 130
    assert_same_records(prepare("keywords", tmp_path / "out", *corpus).path, made("keywords").path)


def test_a_run_that_will_not_fit_says_so_before_writing(corpus, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
    monkeypatch.setattr(layout.shutil, "disk_usage", lambda _: usage)
    assert "needs about 2.6 MB" in refusal("keywords", tmp_path / "out", *corpus)
    assert not list(tmp_path.glob("out/.staging/builds/*/shards/*"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def edit_manifest(change):
    def edit(path):
        manifest = json.loads((path.parents[1] / "dataset.json").read_text())
        change(manifest)
        (path.parents[1] / "dataset.json").write_text(json.dumps(manifest))

    return edit


SHARD = "test/part-00000-of-00001.tfrecord"


@pytest.mark.parametrize(
    ("name", "harm", "words"),
    [
        (SHARD, flip_a_bit, "checksum"),
        (SHARD, lambda path: path.write_bytes(path.read_bytes()[:-1]), "bytes instead of"),
        ("vocab/label.txt", os.remove, "is missing"),
        ("transform_fn/saved_model.pb", flip_a_bit, "checksum"),
        (
            SHARD,
            edit_manifest(lambda m: m["splits"]["test"]["shards"][0].update(examples=9)),
            "10 records instead of 9",
        ),
        (
            SHARD,
            edit_manifest(lambda m: m["features"]["spectrogram"].update(shape=[9, 9])),
            "does not match the schema",
        ),
    ],
)
def test_verify_names_the_damaged_file(name, harm, words, made, tmp_path):
    copy = shutil.copytree(made("keywords").path, tmp_path / "copy")
    harm(copy / name)
    status, printed = command("verify", copy)
    assert status == 1
    assert any(name in line and words in line for line in printed.splitlines())


def test_a_newer_format_is_refused(made, tmp_path):
    copy = shutil.copytree(made("keywords").path, tmp_path / "copy")
    edit_manifest(lambda manifest: manifest.update(format_version=4))(copy / SHARD)
    with pytest.raises(tpuprep.TpuprepError, match="format version 4, which is newer"):
        tpuprep.load(copy)


def rewrite_unnoticed(path, change):
    """Changes a file's content, and neither its size nor its time."""
    was = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


def spoil_or_mend(paths):
    for path in paths:
        rewrite_unnoticed(path, lambda content: content[::-1])


@pytest.mark.long
@pytest.mark.parametrize("job", ["keywords", "asr"])
def test_a_reject_does_not_outlive_its_cause(job, made, tmp_path):
    """keywords first reads a clip as it writes it, and asr as it indexes."""
    options, out = [*samples.arguments(job, tmp_path / "in"), "--normalize", "corpus"], tmp_path / "out"
    clips = sorted(path for path in (tmp_path / "in").rglob("*") if path.suffix in (".wav", ".flac"))[-20:]
    spoil_or_mend(clips)
    assert "not_audio" in refusal(job, out, *options)
    spoil_or_mend(clips[1:])
    assert len(helpers.rejects(prepare(job, out, *options, "--max-reject-rate", 0.1).path)) == 1
    assert "Nothing has changed" in prepare(job, out, *options, "--max-reject-rate", 0.1).printed
    spoil_or_mend(clips[:1])
    status, printed = command(job, "--output", out, *options)
    assert status == 1
    assert "--overwrite to make the dataset again" in printed
    assert not helpers.rejects(prepare(job, out, *options, "--overwrite").path)
    assert_same_records(out, made(job, "--normalize", "corpus").path, tolerance=1e-5)


@pytest.mark.parametrize("left", [44, 100, 9000])
@pytest.mark.parametrize("options", [[], ["--long-clips", "reject"], ["--sample-rate", 8000]])
def test_a_clip_that_is_cut_short_after_the_index_is_never_written(left, options, tmp_path):
    clip = helpers.write(tmp_path / "in/yes/a.wav", tone(0.5))
    settings = arguments.parse(["keywords", "--input", str(clip.parents[1]), "--dry-run", *map(str, options)]).settings
    job, _ = helpers.opened(settings)
    rows = helpers.indexed(job, pa.Table.from_pylist(helpers.rows_of(settings), job.schema))
    fitted = FittedJob.fit(job, job.count(rows))
    assert fitted.load(rows).tensors["waveform"].row_lengths()[0] >= 4000
    clip.write_bytes(clip.read_bytes()[:left])
    with pytest.raises(tpuprep.TpuprepError, match="a.wav changed during the run"):
        fitted.load(rows)


def a_file(path, _):
    helpers.write(path, "mine")


def a_broken_link(path, tmp_path):
    path.symlink_to(tmp_path / "nowhere")


def a_folder_with_a_shard_s_name(path, _):
    helpers.write(path / "part-00000-of-00001.tfrecord/notes.txt", "mine")


@contextlib.contextmanager
def another_disk():
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == os.stat(tempfile.gettempdir()).st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield folder


@pytest.mark.parametrize("obstacle", [a_file, a_broken_link, a_folder_with_a_shard_s_name, "another disk"])
def test_what_would_stop_a_commit_is_found_while_the_old_dataset_is_whole(obstacle, made, tmp_path):
    out = shutil.copytree(made("arrays").path, tmp_path / "out")
    options = [*samples.arguments("arrays", made.root / "arrays"), "--holdout", "extra=0.2", "--overwrite"]
    with contextlib.ExitStack() as stack:
        (out / "extra").symlink_to(stack.enter_context(another_disk())) if obstacle == "another disk" else obstacle(
            out / "extra", tmp_path
        )
        status, printed = command("arrays", "--output", out, *options)
        assert status == 1
        assert f"{out}/extra" in printed
        assert command("verify", out)[0] == 0
        assert tpuprep.load(out).splits == made("arrays").splits
    os.rename(out / "extra", tmp_path / "moved")
    assert "extra" in prepare("arrays", out, *options).splits


def test_a_users_files_in_the_staging_folder_stay(tmp_path):
    names = ["notes.txt", "scratch/mine.txt", "builds/mine/a.txt", "probes/mine", "unpacked/mine/a.txt", "other/a.txt"]
    mine = {helpers.write(tmp_path / "out/.staging" / name, "mine") for name in names}
    for _ in range(2):
        prepare("arrays", tmp_path / "out", *samples.arguments("arrays", tmp_path / "in"))
        assert set(snapshot(tmp_path / "out/.staging")) == mine


def test_a_line_break_in_a_path_forges_no_line(tmp_path):
    forged = "\nThe dataset is in out"
    helpers.write(tmp_path / f"in{forged}/yes{forged}.wav", b"")
    helpers.write(tmp_path / f"in{forged}/no/a{forged}.wav", b"")
    helpers.write(tmp_path / f"in{forged}/no/b.wav", tone(0.1))
    helpers.write(tmp_path / f"in{forged}/table{forged}.csv", "a,b\n")
    archive = shutil.make_archive(tmp_path / f'"a{forged}', "zip", tmp_path / f"in{forged}")
    printed = command("keywords", "--input", tmp_path / f"gone{forged}", "--output", tmp_path / "out")[1]
    printed += command("keywords", "--input", archive, "--output", tmp_path / "out")[1]
    data = prepare("keywords", tmp_path / f"out{forged}", "--input", archive, "--max-reject-rate", 0.9)
    printed += data.printed + command("inspect", data.path)[1] + command("verify", data.path)[1]
    assert forged not in printed
    assert printed.count("\\nThe dataset is in out") > 8
    assert helpers.rejects(data.path)[0]["location"] == f"{archive}/no/a{forged}.wav"


def test_a_dataset_of_an_earlier_release_is_made_again_when_asked(tmp_path, monkeypatch):
    options = samples.arguments("arrays", tmp_path / "in")
    with monkeypatch.context() as earlier:
        earlier.setattr(tpuprep, "__version__", "0.0.1")
        prepare("arrays", tmp_path / "out", *options)
    assert "made by tpuprep 0.0.1" in prepare("arrays", tmp_path / "out", *options).printed
    assert (
        prepare("arrays", tmp_path / "out", *options, "--overwrite").manifest["versions"]["tpuprep"]
        == tpuprep.__version__
    )
