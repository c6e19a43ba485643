"""`--timestamps`: Whisper's windows, and what the loader draws for them."""

import itertools
import json
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf
import transformers

from beam_pipeline import AsrSettings
from beam_pipeline.jobs.steps.base import Corpus, before_tallies, fold
from tests import stand_ins
from tests.helpers import RATE, by_id, checked, command, opened, prepare, rejects, tables_of, write
from tpuprep import TpuprepError, UsageError
from tpuprep.features import whisper

TALK = [
    ("a", 1.0, 4.5, "the red cat"),
    ("b", 5.013, 20, "sees a\ndog <|1.00|>"),
    ("c", 19.95, 31, "Hello there"),
    ("d", 31, 33, " good morning "),
    ("e", 40, 42, "a small dog"),
    ("empty", 42, 43, " "),
    ("f", 43, 44, "the cat"),
    ("past", 70, 75, "a dog"),
    ("further", 75, 80, "a cat"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("talks")
    stand_ins.whisper(folder / "model", most_tokens=48)
    write(folder / "talk.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 50 * RATE))
    write(folder / "whole.wav", np.random.default_rng(1).uniform(-0.3, 0.3, 2 * RATE))
    return folder


def manifest(path, segments, **more):
    rows = [{"utt_id": name, "audio": "talk.wav", "start": a, "end": b, "text": text} for name, a, b, text in segments]
    rows = [row | {key: values[n] for key, values in more.items()} for n, row in enumerate(rows)]
    return write(path, "".join(json.dumps(row) + "\n" for row in reversed(rows)))


@pytest.fixture(scope="module")
def data(folder):
    whole = write(folder / "whole.csv", "path,text\nwhole.wav,a cat\n")
    given = ["--input", manifest(folder / "talk.jsonl", TALK), "--input", f"test={whole}", "--max-reject-rate", 0.4]
    given += ["--model", folder / "model", "--language", "en", "--timestamps"]
    assert command("asr", *given, "--dry-run")[0] == 0
    return prepare("asr", folder / "out", *given)


@pytest.fixture(scope="module")
def spelt(folder):
    """A function from labels as Transformers spells them to their ids."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    return lambda *parts: [n for part in parts for n in tokenizer(part, add_special_tokens=False).input_ids]


def test_segments_become_windows_and_each_is_accounted_for(data, folder, spelt):
    rows, opening = by_id(data.path) | by_id(data.path, "test"), "<|en|><|transcribe|>"
    labels = {name: row["target_ids"][: row["target_length"]].tolist() for name, row in rows.items()}
    first = ["<|0.00|> the red cat<|3.50|><|4.02|> sees a dog <|", "1.00|><|19.00|><|19.00|> Hello there<|30.00|>"]
    assert labels == {
        "a": spelt(opening, *first, "<|endoftext|>"),
        "d": spelt(opening, "<|0.00|> good morning<|2.00|><|9.00|> a small dog<|11.00|><|endoftext|>"),
        "f": spelt(opening, "<|0.00|> the cat<|1.00|><|endoftext|>"),
        "whole.wav": spelt(opening, "<|0.00|> a cat<|2.00|><|endoftext|>"),
    }
    assert rows["d"]["target_text"] == "good morning a small dog"
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder / "model")
    wanted = extractor(soundfile.read(folder / "talk.wav")[0][31 * RATE : 42 * RATE], sampling_rate=RATE)
    np.testing.assert_allclose(rows["d"]["spectrogram"].T, wanted.input_features[0], atol=1e-3, rtol=0)

    lost = {row["id"]: (row["reason"], row["location"].rpartition(":")[2]) for row in rejects(data.path)}
    assert rejects(data.path)[0]["detail"].startswith("in its window, ")
    assert lost == {"empty": ("empty_text", "4"), "past": ("bad_segment", "2"), "further": ("bad_segment", "1")}
    train = data.manifest["splits"]["train"]
    assert (train["examples"], train["inputs"], train["rejected"]) == (3, 6, 3)
    assert command("verify", data.path)[0] == 0
    assert "In 1 window, such as d, over 5 s lie between two segments" in data.printed


def window(data, name, **odds):
    batch = next(
        data.numpy_iterator("train", 4, repeat=False, drop_remainder=False, names="transformers", strings=True, **odds)
    )
    assert (batch["labels"][3] == -100).all()
    place = batch["id"].tolist().index(name.encode())
    last = np.flatnonzero(batch["labels"][place] != -100)[-1] + 1
    return batch["decoder_input_ids"][place, :last].tolist(), batch["labels"][place, :last].tolist()


def test_the_loader_leaves_the_times_out_and_puts_a_prompt_first_that_takes_no_loss(data, spelt):
    plain = spelt("<|startoftranscript|><|en|><|transcribe|><|notimestamps|> good morning a small dog<|endoftext|>")
    assert window(data, "d", timestamp_odds=0) == (plain[:-1], plain[1:])
    prompt = spelt("<|startofprev|> the red cat sees a dog <|", "1.00|> Hello there")
    inputs, labels = window(data, "d", timestamp_odds=0, prompt_odds=1)
    assert (inputs, labels) == (prompt + plain[:-1], [-100] * len(prompt) + plain[1:])
    assert data.decode(inputs) == data.decode(labels) == "good morning a small dog"
    # Nothing came before the first window, and what came before f was rejected.
    for name in "af":
        assert window(data, name, prompt_odds=1) == window(data, name)
    served = data.transform({"transcript": ["good morning\na small dog"]})
    assert served["target_ids"][0, : served["target_length"][0]].numpy().tolist() == plain[1:]
    for times in ("0 45", "0 1 2 3", "2 1", "a b"):
        with pytest.raises(UsageError, match="a start and an end for each line"):
            data.transform({"transcript": ["a cat"], "segment_times": [times]})


@pytest.mark.parametrize("read", ["numpy_iterator", "grain_dataset"])
def test_the_draws_follow_the_odds_and_resume(read, data, spelt):
    options, read = {"timestamp_odds": 0.3, "prompt_odds": 0.6, "strings": True, "seed": 3}, getattr(data, read)
    batches = [(batch["id"], batch["decoder_input_ids"]) for batch in itertools.islice(read("train", 6, **options), 60)]
    names, inputs = map(np.concatenate, zip(*batches, strict=True))
    untimed, prompted = ((inputs == spelt(token)).any(1) for token in ("<|notimestamps|>", "<|startofprev|>"))
    assert abs(untimed.mean() - 0.7) < 0.08
    assert abs(prompted[names == b"d"].mean() - 0.6) < 0.14
    assert len({(a, b) for a, b in zip(untimed[names == b"d"], prompted[names == b"d"], strict=True)}) == 4
    resumed = next(iter(read("train", 6, start_step=7, **options)))
    np.testing.assert_array_equal(resumed["decoder_input_ids"], batches[7][1])
    with pytest.raises(UsageError, match="prompt_odds is 2"):
        data.dataset("train", 1, prompt_odds=2)


def test_a_prompt_loses_its_start_where_the_model_has_no_room(data):
    stored = {"target_ids": [[5, 6, 7, 8]], "target_length": [4], "prompt_ids": [[1, 2, 3, 0]], "prompt_length": [3]}
    stored = {name: tf.constant(value, tf.int64) for name, value in stored.items()}
    manifest = data.manifest | {"model": data.manifest["model"] | {"most_tokens": 7}}
    previous, start = manifest["model"]["previous_id"], manifest["vocabularies"]["target"]["start_id"]
    found = whisper.drawn(stored, manifest, whisper.Odds(1, 1), [0, 1])
    assert found["decoder_input_ids"].numpy().tolist() == [[previous, 2, 3, start, 5, 6, 7]]
    assert found["target_mask"].numpy().tolist() == [[0, 0, 0, 1, 1, 1, 1]]


def joined(folder, segments, columns=None, **options):
    path = manifest(folder / "other.jsonl", segments, **columns or {})
    options = ({} if "language_column" in options else {"language": "en"}) | options
    job, readers = opened(AsrSettings(input=path, model=folder / "model", timestamps=True, **options))
    (rows,) = (checked(job, table) for table in tables_of(job, readers))
    return job, rows


def members(rows):
    return [
        "".join(member["id"] for member in json.loads(row["members"])) if row["members"] else row["id"]
        for row in rows.to_pylist()
    ]


EVEN = [(name, 2 * n, 2 * n + 1.5, "a cat") for n, name in enumerate("abcd")]


@pytest.mark.parametrize(
    ("segments", "columns", "options", "windows"),
    [
        (EVEN, {}, {}, ["abcd"]),
        (EVEN, {"split": ["train", "dev", "train", "train"]}, {}, ["a", "b", "cd"]),
        (EVEN, {"lang": ["en", "en", "fr", "fr"]}, {"language_column": "lang"}, ["ab", "cd"]),
        (EVEN, {"topic": "xxxy"}, {"keep": "topic"}, ["abc", "d"]),
        (EVEN, {}, {"max_length": 12}, ["ab", "cd"]),
        (EVEN, {}, {"max_gap": 0.4}, list("abcd")),
        ([EVEN[0], ("b", "2:0x", 3, "a dog"), *EVEN[2:]], {}, {}, ["a", "cd", "b"]),
        (EVEN, {}, {"max_gap": 0.5}, ["abcd"]),
        ([*EVEN[:2], ("c", 3, 5, "a dog"), EVEN[3]], {}, {}, ["ab", "cd"]),
    ],
)
def test_where_a_window_ends(segments, columns, options, windows, folder):
    assert members(joined(folder, segments, columns, **options)[1]) == windows


def test_a_holdout_takes_whole_recordings_and_leaks_are_looked_for_in_each_segment(folder):
    many = [(f"s{n}", n, n + 1, "a cat") for n in range(40)]
    assert len(set(joined(folder, many, holdout={"test": 0.5})[1]["split"].to_pylist())) == 1
    job, rows = joined(folder, EVEN, {"speaker": "xyxy", "split": ["train", "train", "test", "test"]})
    links = {link.kind: link for link in job.leak_check.links(rows, ["train", "test"])}
    assert len(rows) == 2
    assert len(set(zip(links["speakers"].keys, links["speakers"].values, strict=True))) == 4


def test_a_function_that_joins_the_lines_of_a_window_is_stopped(folder):
    def squeezed(inputs):
        return {"transcript": tf.strings.regex_replace(inputs["transcript"], r"\s+", " ")}

    job, rows = joined(folder, EVEN, input_fn=squeezed)
    with pytest.raises(TpuprepError, match="--input-fn has changed the line breaks"):
        fold(job.steps[len(before_tallies(job.steps)) :], rows, Corpus())


def test_an_append_knows_the_windows_that_a_dataset_holds(data, folder, tmp_path):
    out = shutil.copytree(data.path, tmp_path / "out")
    more = manifest(folder / "more.jsonl", TALK[:7])
    write(more, more.read_text() + json.dumps({"utt_id": "h", "audio": "whole.wav", "start": 0, "end": 1, "text": "a"}))
    assert (
        "Added 1 input; the dataset held 6"
        in prepare("asr", out, "--input", more, "--append", "--max-reject-rate", 0.4).printed
    )
    assert by_id(out).keys() - by_id(data.path).keys() == {"h"}
