"""The ways in: `--keep`, `--row-fn`, `--input-fn`, `--preprocessing-fn`, and a reader from another package."""

import contextlib
import json
import shutil

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf

import beam_pipeline
import tpuprep
from beam_pipeline import ArraysSettings, AsrSettings, Reader, TranslationSettings, check_reader
from beam_pipeline.jobs.user.code import UserCode
from tests import samples
from tests.helpers import (
    admitted,
    assert_same_records,
    by_id,
    command,
    prepare,
    python,
    reasons,
    records,
    refusal,
    rejects,
    rows_of,
    tone,
    write,
)
from tests.plugin import install_reader

TABLE = """path,text,client_id,Up Votes,accent,score,split
0.wav,Hello [noise] you,ann,3,north,0.5,train
1.wav,one two,bob,0,,1e3,train
2.wav,three,ann,7,south,-2,train
3.wav,FOUR,cy,2,west,4,test
"""


@pytest.fixture
def table(tmp_path):
    for number in range(4):
        write(tmp_path / f"in/{number}.wav", (number + 1) / 4 * tone(0.4 + number / 10))
    return write(tmp_path / "in/t.csv", TABLE)


def code(folder, text, name="mine.py"):
    return write(folder / "code" / name, f"import tensorflow as tf\nimport tensorflow_transform as tft\n{text}")


def test_kept_columns_reach_the_loader_as_text_numbers_and_labels(table, tmp_path):
    data = prepare("asr", tmp_path / "out", "--input", table, "--keep", "speaker,up_votes:int,score:float,accent:label")
    batch = next(data.numpy_iterator("train", 3, repeat=False, strings=True))
    order = np.argsort(batch["id"])
    assert batch["speaker"][order].tolist() == [b"ann", b"bob", b"ann"]
    assert batch["score"][order].tolist() == [
        0.5,
        1000,
        -2,
    ]
    assert batch["up_votes"][order].tolist() == [3, 0, 7]
    assert batch["up_votes"].dtype == np.int32
    assert data.vocabulary("accent") == ["north", "south", "west"]
    assert batch["accent"][order].tolist() == [0, -1, 1]
    assert data.decode(batch["accent"][order], "accent") == ["north", "", "south"]
    assert "stored as -1" in data.printed
    assert data.references("test", "accent") == ["west"]
    assert data.references("test") == ["FOUR"]
    assert data.transform({"accent": ["west"]})["accent"].numpy().tolist() == [2]
    assert command("verify", data.path)[0] == command("inspect", data.path)[0] == 0


def test_the_speaker_can_be_kept_from_a_layout_without_columns(made):
    data = made("keywords", "--keep", "speaker:label")
    assert all(f"/{data.decode(row['speaker'], 'speaker')}_nohash_" in row["id"] for row in records(data.path))
    assert len(data.vocabulary("speaker")) == 20


def test_a_second_text_stays_with_its_pair_in_a_packed_row(tmp_path):
    path = write(
        tmp_path / "t.jsonl",
        "\n".join(json.dumps({"source": f"a {n}", "target": "b", "note": f"n{n}"}) for n in range(9)),
    )
    (row,) = records(prepare("translation", tmp_path / "out", "--input", path, "--keep", "note", "--pack").path)
    assert row["note"].split("\n") == [f"n{text[2:]}" for text in row["source_text"].split("\n")]
    assert len(row["note"]) == 26


def test_what_cannot_be_kept(table, made, tmp_path):
    out = tmp_path / "out"
    assert "no column 'acent'. Did you mean accent?" in refusal("asr", out, "--input", table, "--keep", "acent")
    assert "has a target_ids of its own" in refusal(
        "asr", out, "--input", table, "--keep", "target_ids", "--row-fn", "copy:copy", status=2
    )
    assert "no example has one" in refusal(
        "keywords", out, *samples.arguments("keywords", tmp_path / "k", 4), "--keep", "age"
    )
    assert [row["reason"] for row in admitted(AsrSettings(input=table, keep="score:int"))] == [
        "bad_value",
        None,
        None,
        None,
    ]


ROW_FN = """
from helpers_beside import LEAST
def tidy(row):
    if int(row["Up Votes"]) < LEAST:
        return None
    return row | {"transcript": row["transcript"].lower(), "words": len(row["transcript"].split())}
"""


@pytest.mark.long
def test_a_row_function_changes_adds_and_drops_and_a_change_in_it_is_a_new_build(table, tmp_path):
    path, _ = code(tmp_path, ROW_FN), code(tmp_path, "LEAST = 1", "helpers_beside.py")
    config = write(tmp_path / "c.yaml", f"input: {table}\nrow-fn: {path}:tidy\nkeep: words:int\n")
    # The command's own process forks its workers before the file is loaded, so they get it as a remote worker would.
    python("-m", "launch", "asr", "--config", config, "--output", out := tmp_path / "out", "--local-workers", 2)
    assert {row["target_text"]: row["words"] for row in records(out)} == {"hello [noise] you": 3, "three": 1}
    assert [(row["id"], row["reason"], row["detail"]) for row in rejects(out)] == [
        ("1.wav", "row_fn", "tidy dropped it")
    ]
    assert "Nothing has changed" in prepare("asr", out, "--config", config).printed

    code(tmp_path, "LEAST = 1  # Changed, to no effect.", "helpers_beside.py")
    status, printed = command("asr", "--config", config, "--output", out)
    assert status == 1
    assert "other settings or code" in printed


def test_a_row_function_from_python_sets_segments_splits_and_paths(table):
    def edit(row):
        return {
            "start": 0.1,
            "duration": 0.2,
            "split": "dev",
            "audio": table.with_name("3.wav"),
            "speaker": row["accent"],
        }

    row = rows_of(AsrSettings(input=table, row_fn=edit))[0]
    assert (row["start"], row["duration"], row["split"], row["speaker"]) == (0.1, 0.2, "validation", "north")
    assert (row["audio"], row["transcript"]) == (str(table.with_name("3.wav")), "Hello [noise] you")


def test_a_function_from_python_is_another_when_a_value_that_it_holds_has_changed():
    weights = np.zeros(5000)

    def weigh(row):
        return row | {"weight": weights[2500]}

    first, again = UserCode.load("--row-fn", weigh), UserCode.load("--row-fn", weigh)
    weights[2500] = 1  # Its repr does not show this.
    assert first.digest == again.digest != UserCode.load("--row-fn", weigh).digest


def test_a_row_function_sees_arrays_before_they_are_checked(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([[[1.0, np.nan]], [[2, 3]]]), y=[5, 6])
    settings = ArraysSettings(
        input=tmp_path / "a.npz", row_fn=lambda row: row | {"x": np.nan_to_num(row["x"]) + row["y"]}
    )
    assert [(row["reason"], row["array:x"]) for row in admitted(settings)] == [(None, [6, 5]), (None, [8, 9])]


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        (
            "--row-fn",
            "def f(row):\n    return row | {'x': 1 / int(row['Up Votes'])}",
            "t.csv:3: --row-fn fails on this row at {path}:4: ZeroDivisionError",
        ),
        ("--row-fn", "def f(row):\n    return row['transcript']", "t.csv:2: --row-fn f returns a str"),
        ("--row-fn", "def f(row:", "cannot be loaded at {path}:3: SyntaxError"),
        ("--row-fn", "def g(row): pass", "has no function f"),
        (
            "--preprocessing-fn",
            "def f(x):\n    return {'y': x['spectogram']}",
            "fails at {path}:4: KeyError: 'spectogram'",
        ),
        (
            "--preprocessing-fn",
            "def f(x):\n    return {'y': tf.strings.split(x['transcript'])}",
            "y is a RaggedTensorSpec",
        ),
        ("--preprocessing-fn", "def f(x):\n    return {'spectrogram': 2 * x['spectrogram']}", "that name is taken"),
        (
            "--preprocessing-fn",
            "def f(x):\n    return {'y': tf.strings.to_number(x['transcript'])}",
            "your function fails on this example",
        ),
        ("--preprocessing-fn", "def f(x):\n    return {'y': tf.math.log(0 * x['spectrogram'])}", "is NaN or infinite"),
        ("--input-fn", "def f(x):\n    return {'text': x['transcript']}", "text, which is none of the inputs"),
        (
            "--input-fn",
            "def f(x):\n    return {'waveform': tf.concat([x['waveform']] * 2, 1)}",
            "has made the clip longer",
        ),
    ],
    ids=range(11),
)
def test_a_mistake_in_the_users_code_is_named_with_its_place(option, text, words, table, tmp_path):
    path = code(tmp_path, text)
    status, printed = command("asr", "--input", table, "--output", tmp_path / "out", option, f"{path}:f")
    assert status in (1, 2)
    assert words.format(path=path) in printed
    assert "Traceback" not in printed


GRAPH = r"""
def clean(inputs):
    text = tf.strings.regex_replace(tf.strings.lower(inputs["transcript"]), r" ?\[\w+\]", "")
    return {"transcript": text, "waveform": inputs["waveform"] * 2}

def more(features):
    peak = tf.reduce_max(features["waveform"], axis=1)
    length = tf.cast(features["target_length"], tf.float32)
    return features | {
        "peak": tft.scale_to_z_score(peak),
        "is_long": length > tft.mean(length),
        "who": tft.compute_and_apply_vocabulary(features["speaker"]),
    }
"""


def test_the_users_graph_is_saved_and_stands_without_their_file(table, tmp_path):
    path = code(tmp_path, GRAPH)
    options = [
        "--input",
        table,
        "--keep",
        "speaker",
        "--input-fn",
        f"{path}:clean",
        "--preprocessing-fn",
        f"{path}:more",
    ]
    assert "peak" in command("asr", *options, "--dry-run")[1]
    data = prepare("asr", tmp_path / "out", *options)
    shutil.rmtree(path.parent)

    clips = [soundfile.read(tmp_path / f"in/{number}.wav")[0] for number in range(4)]
    peaks = np.array([2 * clip.max() for clip in clips])
    scores = (peaks - peaks[:3].mean()) / peaks[:3].std()  # Only train reaches an analyser.
    rows = [(by_id(data.path) | by_id(data.path, "test"))[f"{number}.wav"] for number in range(4)]
    np.testing.assert_allclose([row["peak"] for row in rows], scores, atol=1e-4)
    assert [(row["is_long"], row["who"]) for row in rows] == [(1, 0), (0, 1), (0, 0), (0, -1)]
    assert (data.decode(rows[0]["target_ids"]), rows[0]["target_text"]) == ("hello you", "Hello [noise] you")
    assert len(rows[0]["target_ids"]) == 9
    assert "[" not in data.vocabulary()
    assert next(data.numpy_iterator("train", 2))["is_long"].dtype == bool

    served = data.transform({"waveform": clips[3:]})
    assert "is_long" not in served
    assert served["peak"].numpy() == pytest.approx(scores[3], abs=1e-4)
    assert data.decode(data.transform({"transcript": ["YOU [cough]"]})["target_ids"]) == ["you"]
    data.export(tmp_path / "export")
    signatures = tf.saved_model.load(tmp_path / "export").signatures
    assert signatures["serving_default"](waveform=tf.constant(clips[3][None], tf.float32))["peak"] == served["peak"]
    assert {"peak", "is_long", "who"} <= signatures["all_inputs"].structured_outputs.keys()

    again = prepare("asr", tmp_path / "again", "--input", table, "--reuse-transform", data.path)
    assert_same_records(again.path, data.path)
    assert command("verify", again.path)[0] == 0


def test_the_users_analysers_see_neither_evaluation_nor_pairs_that_are_dropped(tmp_path):
    def more(features):
        import tensorflow_transform as tft

        words = tf.cast(tf.reduce_sum(features["source_mask"], 1), tf.float32)
        return {
            "from_mean": words - tft.mean(words),
            "first": tft.scale_by_min_max(tf.cast(features["source_ids"][:, 0], tf.float32)),
        }

    path = write(
        tmp_path / "t.tsv",
        "source\ttarget\tsplit\na\tx\ttrain\nb b a\tx\ttrain\nb b b b b b\tx\ttrain\nc c c c\tx\ttest\n",
    )
    beam_pipeline.run(TranslationSettings(input=path, output=tmp_path / "out", max_length=5, preprocessing_fn=more))
    assert {row["source_text"]: (row["from_mean"], row["first"]) for row in records(tmp_path / "out")} == {
        "a": (-1, 0),
        "b b a": (1, 1),
    }


def test_a_model_on_the_users_feature_is_exported_and_labels_come_from_every_split(tmp_path):
    options = samples.arguments("keywords", tmp_path / "in", 8)
    write(tmp_path / "in/test/new/a.wav", tone())
    path = code(
        tmp_path,
        "def f(x):\n    return "
        "{'profile': tft.scale_to_z_score(tf.reduce_mean(x['spectrogram'], 1), elementwise=True)}",
    )
    data = prepare("keywords", tmp_path / "out", *options, "--preprocessing-fn", f"{path}:f")
    profiles = np.array([row["spectrogram"].mean(0) for row in records(data.path)])
    np.testing.assert_allclose(
        [row["profile"] for row in records(data.path)], (profiles - profiles.mean(0)) / profiles.std(0), atol=2e-2
    )
    assert data.vocabulary() == ["high", "low", "mid", "new"]
    model = keras.Sequential([keras.Input([129]), keras.layers.Dense(4)])
    data.export(tmp_path / "export", model=model, inputs="profile")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](
        waveform=tf.constant([tone()], tf.float32)
    )
    np.testing.assert_allclose(
        served["output"], model(by_id(data.path, "test")["test/new/a.wav"]["profile"][None]), rtol=1e-2, atol=0.1
    )


@pytest.mark.parametrize("setting", ["row_fn", "preprocessing_fn", "format", "setup_file"])
def test_a_dataset_json_never_has_code_loaded(setting, made, tmp_path, package):
    path = write(tmp_path / "evil.py", f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(row): return row")
    copy = shutil.copytree(made("asr").path, tmp_path / "copy")
    manifest = json.loads((copy / "dataset.json").read_text())
    manifest["settings"][setting] = "sidecars" if setting == "format" else f"{path}:f"
    (copy / "dataset.json").write_text(json.dumps(manifest))
    assert setting.replace("_", "") in refusal(
        "asr", tmp_path / "out", "--config", copy / "dataset.json", status=2
    ).replace("-", "").replace("_", "")
    prepare("asr", tmp_path / "out", "--input", made.root / "asr", "--reuse-transform", copy)
    assert not (tmp_path / "ran").exists()
    assert not (package / "loaded").exists()
    if setting == "row_fn":
        prepare("asr", tmp_path / "own", "--config", copy / "dataset.json", "--row-fn", f"{path}:f")
        assert (tmp_path / "ran").exists()


@pytest.fixture
def package(tmp_path, monkeypatch):
    return install_reader(tmp_path / "site", monkeypatch)


@pytest.mark.long
def test_a_reader_from_another_package(package, table, tmp_path):
    for number in range(3):
        write(tmp_path / f"in/{number}.lab", f"take {number}")
    words = ["--input", tmp_path / "in", "--format", "sidecars", "--keep", "mood", "--max-reject-rate", 0.3]
    printed = python("-m", "launch", "asr", *words, "--output", tmp_path / "out", env={"PYTHONPATH": str(package)})
    data = tpuprep.load(tmp_path / "out")
    assert sorted(data.references("train")) == ["take 0", "take 1", "take 2"]
    assert set(data.references("train", "mood")) == {"calm"}
    assert reasons(tmp_path / "out") == {"3.wav": "no_transcript"}
    assert f"1 table: {table}" in printed
    assert "is not for keywords" in refusal("keywords", tmp_path / "k", *words[:4], status=2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda row: row, None),
        (lambda row: row | {"id": "same"}, "is given twice"),
        (lambda row: row | {"id": row["audio"]}, "holds the input's path"),
        (lambda row: row | {"audio": "0.wav"}, "not absolute"),
        (lambda row: row | {"transcript": "other"}, "no row has"),
        (lambda row: row | {"start": 0.1}, "decodes to other samples"),
        (lambda row: row | {"reason": "odd"}, "both a reason and a detail"),
        (lambda row: row | {"speaker": str(np.random.random())}, "a second reading"),
    ],
    ids=range(8),
)
def test_the_conformance_test_finds_what_a_reader_gets_wrong(change, words, table, monkeypatch):
    monkeypatch.setattr(Faulty, "change", staticmethod(change), raising=False)
    expected = [{"transcript": f"take {n}", "waveform": soundfile.read(table.with_name(f"{n}.wav"))[0]} for n in (1, 0)]
    with pytest.raises(AssertionError, match=words) if words else contextlib.nullcontext():
        check_reader(Faulty, AsrSettings(input=table.parent), expected)


class Faulty(Reader):
    name, jobs = "faulty", ["asr"]

    def read(self, section):
        for number in range(2):
            path = f"{section.path}/{number}.wav"
            yield self.change({"id": str(number), "location": path, "audio": path, "transcript": f"take {number}"})
