"""`remove` and `subset`."""

import shlex
import shutil

import numpy as np
import pytest

import tpuprep
from beam_pipeline.dataset import verify
from beam_pipeline.dataset.moves import finish_commit
from tests import stand_ins
from tests.changing import (
    assert_catalog_is_true,
    assert_same_examples,
    copy_of,
    done,
    examples_of,
    files_that_hold,
    manifest_of,
    noise,
    pair,
    phrase,
    refused,
    srt,
    states_during_commit,
    table,
)
from tests.helpers import Page, assert_same_records, by_id, findings, prepare, reasons, records, snapshot, write

HEADER = ("path", "text", "speaker", "split")


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    """Zelda is in every kind of file: in records, rejects, findings, warnings, and in what is said of others."""
    folder = tmp_path_factory.mktemp("spoken")
    others = [(f"{n}.wav", phrase(n), f"s{n % 4}", "test" if n % 6 == 0 else "train") for n in range(24)]
    hers = [(f"zelda{n}.wav", f"secret {phrase(n)}", "Zelda", "train") for n in range(5)]
    hers += [("zelda-missing.wav", "secret heron", "Zelda", "train"), ("zelda5.wav", "None", "Zelda", "test")]
    for number, (name, *_) in enumerate([*others, *hers]):
        if "missing" not in name:
            write(folder / "in" / name, noise(number, 0.5 + number % 2 / 2) * (name not in ("zelda1.wav", "7.wav")))
    shutil.copy(folder / "in/zelda0.wav", folder / "in/copy.wav")
    others.append(("copy.wav", "a copy", "s1", "train"))
    given = ["--input", table(folder / "in/list.csv", [HEADER, *hers, *others]), "--max-reject-rate", 0.2]
    data = prepare("asr", folder / "out", *given, "--buckets", 2, "--num-shards", 4)
    data.corpus, data.given, data.hers, data.others = folder / "in", given, hers, others
    return data


def test_a_speaker_leaves_no_trace_and_stays_out(spoken, tmp_path):
    out, removal = copy_of(spoken, tmp_path), ["--where", "speaker = 'Zelda'"]
    assert {"dataset.json", "findings.jsonl", "rejects.jsonl", "report.html"} < set(files_that_hold(out, "zelda"))
    planned = refused(out, "remove", out, *removal, "--dry-run", status=0)
    for words in ("train: 5 of 26 examples", "test: 1 of 5 examples", "zelda3.wav", "1 reject"):
        assert words in planned

    hidden = spoken.corpus.rename(tmp_path / "hidden")
    try:
        printed = done("remove", out, *removal)
    finally:
        hidden.rename(spoken.corpus)
    assert "vocabulary and any corpus statistics in the graph still derive" in printed
    assert "test lost 1 of 5 inputs" in printed
    assert [files_that_hold(out, text) for text in ("zelda", "Zelda", "secret")] == [[], [], []]
    assert_catalog_is_true(out)
    rest = ["--input", table(tmp_path / "rest.csv", [HEADER, *spoken.others]), "--audio-root", spoken.corpus]
    fresh = prepare("asr", tmp_path / "fresh", *rest, "--reuse-transform", spoken.path).path
    assert_same_records(out, fresh, tolerance=1e-4)
    assert [line["id"] for line in findings(out) if line["id"]] == ["7.wav"]

    for flag in ("--append", "--update"):
        assert "Left out: 7 inputs" in refused(out, "asr", "--output", out, *spoken.given, flag, status=0)
    assert "removed from" in refused(out, "asr", "--output", out, *spoken.given)
    corrected = [(path, f"{text} too", *rest) for path, text, *rest in spoken.hers[:5]]
    moved = shutil.copytree(spoken.corpus, tmp_path / "moved")
    prepare("asr", out, "--input", table(moved / "list.csv", [HEADER, *corrected, *spoken.others]), "--update")
    assert not files_that_hold(out, "secret")
    assert_same_examples(out, fresh)


def test_the_reports_command_removes_a_finding_and_a_correction_comes_back(spoken, tmp_path):
    folder = tmp_path / "it's $(here)"
    shutil.copytree(spoken.corpus, folder / "in")
    given = ["--input", folder / "in/list.csv", "--update"]
    out = prepare("asr", copy_of(spoken, folder), *given).path
    commands = [line for line in Page(out / "report.html").text.splitlines() if "tpuprep remove" in line]
    assert [shlex.split(line)[-1] for line in commands] == ["silent", "duplicate_audio"]
    for line in commands:
        done(*shlex.split(line)[1:])
    assert by_id(spoken.path).keys() - by_id(out).keys() == {"7.wav", "zelda1.wav", "copy.wav"}
    assert "Nothing has changed" in refused(out, "remove", out, "--findings", "silent", status=0)

    write(folder / "in/list.csv", (folder / "in/list.csv").read_text().replace("a copy", "a kettle"))
    prepare("asr", out, *given)
    assert by_id(spoken.path).keys() - by_id(out).keys() == {"7.wav", "zelda1.wav"}


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "remove needs --where"),
        (["--where", "speeker = 'Zelda'"], 2, "The columns are: id, split, location, speaker"),
        (["--where", 'speaker = "Zelda"'], 2, "text in single quotes"),
        (["--where", "seconds"], 2, "not true or false"),
        (["--where", "true; select 1"], 2, "more than one statement"),
        (["--where", "seconds > avg(seconds) over ()"], 2, "window functions"),
        (["--where", "id in (select * from read_csv('{ids}'))"], 2, "disabled"),
        (["--findings", "silnet"], 2, "Did you mean silent?"),
        (["--where", "speaker = 32"], 1, "Could not convert"),
        (["--where", "speaker = 'zelda'"], 1, "Nothing in"),
        (["--where", "true"], 1, "delete the folder"),
        (["--ids", "{ids}"], 1, "lacks 1 id of --ids, such as 'nobody.wav'"),
    ],
)
def test_a_bad_selection_changes_nothing(spoken, tmp_path, words, status, message):
    ids = write(tmp_path / "ids.txt", "1.wav\nnobody.wav\n")
    assert message in refused(
        spoken.path, "remove", spoken.path, *(word.format(ids=ids) for word in words), status=status
    )


def test_a_packed_pair_goes_with_its_other_direction_and_its_repeats(tmp_path):
    pairs = [*map(pair, range(60)), ("The zebra is hidden.", "Le zèbre est caché."), pair(61)]
    path = table(tmp_path / "a.tsv", [*pairs, ("THE ZEBRA is hidden.", "Le zèbre est caché.")], "\t")
    options = ["--languages", "en-fr", "--both-directions", "--pack", "--dedupe"]
    data = prepare(
        "translation",
        tmp_path / "out",
        "--input",
        path,
        *options,
        "--tokenizer",
        "char",
        "--lowercase",
        "--one-hot",
        "stored",
    )
    first = shutil.copytree(out := data.path, tmp_path / "first")
    assert reasons(out)["a.tsv:63"] == "duplicate"
    done("remove", out, "--ids", write(tmp_path / "ids.txt", "\ufeffa.tsv:61 \r\n\r\n"))
    assert [files_that_hold(out, text) for text in ("zebra", "ZEBRA", "a.tsv:61")] == [[], [], []]
    assert_catalog_is_true(out)
    assert "Nothing has changed" in refused(out, "translation", "--output", out, "--input", path, "--update", status=0)

    table(path, [*pairs[:60], pairs[61]], "\t")
    fresh = prepare("translation", tmp_path / "fresh", "--input", path, *options, "--reuse-transform", first).path
    assert_same_examples(out, fresh)
    for row in records(out):
        real, padding = row["target_mask"].sum(), data.manifest["features"]["target_ids"]["padding"]
        assert (np.diff(row["target_segment_ids"][:real], prepend=0) == (row["target_positions"][:real] == 0)).all()
        assert (row["target_one_hot"].argmax(1) == row["target_ids"]).all()
        assert (row["target_ids"][real:] == padding).all()


def test_a_segment_takes_its_window_and_the_next_ones_prompt_with_it(tmp_path):
    cues = [(10 * n, 10 * n + 9, "my secret" if n == 4 else phrase(n)) for n in range(12)]
    write(tmp_path / "in/talk.flac", noise(0, 120))
    given = ["--input", srt(tmp_path / "in/talk.srt", cues).parent]
    model = ["--model", stand_ins.whisper(tmp_path / "model"), "--language", "en", "--timestamps"]
    out = prepare("asr", tmp_path / "out", *given, *model).path
    before, rows = by_id(out), tpuprep.load(out).table().sort_by("start").to_pylist()
    assert [(row["start"], row["seconds"], row["transcript"]) for row in rows] == [(a, 9, text) for a, _, text in cues]
    first, second, third, fourth = dict.fromkeys(row["example_id"] for row in rows)
    assert "my secret" in tpuprep.load(out).decode(before[third]["prompt_ids"])

    assert "The prompt of 1 other window" in done("remove", out, "--where", "transcript LIKE '%secret%'")
    after = by_id(out)
    assert after.keys() == {first, third, fourth}
    assert not [*files_that_hold(out, "my secret"), *files_that_hold(out, phrase(3))]
    assert after[third]["prompt_length"] == 0
    assert after[third]["prompt_ids"].tolist() == before[first]["prompt_ids"].tolist()
    for name in (first, fourth):
        np.testing.assert_equal(after[name], before[name])
    np.testing.assert_array_equal(after[third]["target_ids"], before[third]["target_ids"])
    assert_catalog_is_true(out)
    for flag in ("--update", "--append"):
        assert "Nothing has changed" in refused(out, "asr", "--output", out, *given, flag, status=0)


def test_one_window_of_a_long_clip_stays_out_and_noise_goes_with_its_files(tmp_path):
    for number, name in enumerate(("yes/a", "no/b", "_background_noise_/hum")):
        write(tmp_path / f"in/{name}.wav", noise(number, 3))
    given = ["--input", tmp_path / "in", "--silence", "--long-clips", "window", "--store", "waveform"]
    out = prepare("keywords", tmp_path / "out", *given).path
    assert list((out / "metadata/noise").iterdir())
    done("remove", out, "--ids", write(tmp_path / "ids", "yes/a.wav#0\n_background_noise_/hum.wav\n"))
    assert by_id(out).keys() == {"yes/a.wav#1", "yes/a.wav#2", "no/b.wav#0", "no/b.wav#1", "no/b.wav#2"}
    assert not (out / "metadata/noise").exists()
    for flag in ("--update", "--append"):
        assert "Nothing has changed" in refused(out, "keywords", "--output", out, *given, flag, status=0)


def test_a_stop_at_any_step_of_the_commit_leaves_the_old_dataset_or_the_new_one_whole(made, tmp_path):
    out = copy_of(made("arrays"), tmp_path)

    with states_during_commit(out, tmp_path) as states:
        done("remove", out, "--where", "id IN ('arrays.npz:1', 'arrays.npz:2')")
    assert {len(tpuprep.load(state).table()) for state in states} == {40, 38}
    assert "interrupted commit is finished" in done("remove", states[0], "--where", "id = 'arrays.npz:1'")
    for state in states:
        assert not verify.problems(str(state))
        finish_commit(str(state))
        assert manifest_of(state) == manifest_of(out)
        assert {path.relative_to(state) for path in snapshot(state)} == {
            path.relative_to(out) for path in snapshot(out)
        }


def test_a_subset_by_a_condition_is_the_dataset_of_those_rows(spoken, tmp_path):
    where = ["--where", "speaker <> 'Zelda' AND seconds > 0.7"]
    refused(spoken.path, "subset", spoken.path, "--output", out := tmp_path / "out", *where, status=0)
    assert_catalog_is_true(out)
    assert not files_that_hold(out, "zelda")
    odd = [row for number, row in enumerate(spoken.others[:24]) if number % 2]
    lines = [HEADER, *odd]
    fresh = prepare(
        "asr",
        tmp_path / "fresh",
        "--input",
        table(tmp_path / "odd.csv", lines),
        "--audio-root",
        spoken.corpus,
        "--reuse-transform",
        spoken.path,
    )
    assert_same_records(out, fresh.path, tolerance=1e-4)
    assert manifest_of(out)["splits"]["train"] | {"shards": 0} == fresh.manifest["splits"]["train"] | {"shards": 0}
    assert "Pass --overwrite" in refused(out, "subset", spoken.path, "--output", out, *where)
    assert "overlaps" in refused(spoken.path, "subset", spoken.path, "--output", spoken.path / "a", *where, status=2)


def test_a_draw_takes_so_much_of_train_and_a_smaller_one_is_part_of_it(spoken, tmp_path):
    sizes = {"ten": ["--examples", 10], "hours": ["--hours", 4 / 3600], "other": ["--examples", 10, "--seed", 5]}
    for name, size in sizes.items():
        done("subset", spoken.path, "--output", tmp_path / name, *size)
        assert by_id(tmp_path / name, "test").keys() == by_id(spoken.path, "test").keys()
    ten, hours, other = (by_id(tmp_path / name) for name in sizes)
    assert len(ten) == len(other) == 10
    assert hours.keys() < ten.keys() != other.keys()
    assert 3 < sum(tpuprep.load(tmp_path / "hours").table("train")["seconds"].to_pylist()) <= 4
    np.testing.assert_equal(ten, {name: row for name, row in by_id(spoken.path).items() if name in ten})


def test_a_subset_of_packed_rows_counts_pairs(made, tmp_path):
    data = made("translation", "--pack")
    assert "has no hours" in refused(
        tmp_path, "subset", data.path, "--output", tmp_path / "out", "--hours", 1, status=2
    )
    done("subset", data.path, "--output", tmp_path / "out", "--examples", 50)
    assert_catalog_is_true(tmp_path / "out")
    whole = {example["target_text"]: example for example in examples_of(data.path) if example["split"] == "train"}
    drawn = [example for example in examples_of(tmp_path / "out") if example["split"] == "train"]
    assert len(drawn) == 50
    np.testing.assert_equal(drawn, [whole[example["target_text"]] for example in drawn])


def test_a_drift_no_longer_names_its_first_line_once_that_is_removed(tmp_path):
    lengths = np.random.default_rng(0).integers(1, 30, 200)
    rows = [("word " * n, "mot " * lengths[row + (100 <= row < 199)]) for row, n in enumerate(lengths)]
    out = prepare("translation", tmp_path / "out", "--input", table(tmp_path / "a.tsv", rows, "\t")).path
    (start,) = {line["starts_at"] for line in findings(out) if line["kind"] == "drift"}
    done("remove", out, "--where", f"location = '{start}'")
    assert {line["starts_at"] for line in findings(out) if line["kind"] == "drift"} == {"a removed line"}
