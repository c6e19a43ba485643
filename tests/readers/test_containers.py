"""Whole runs from containers, and of speech translation."""

import io
import random

import apache_beam as beam
import numpy as np
import pytest
import transformers

import beam_pipeline
from beam_pipeline import AsrSettings
from beam_pipeline.files import slices, storage
from tests import layouts, stand_ins
from tests.helpers import assert_same_records, checked, command, opened, prepare, records, rejects, tables_of, write
from tests.layouts import Utterance, lines, tar
from tpuprep import TpuprepError

SOME = [
    Utterance(n, n % 3, "test" if n > 20 else "train", f"a {'cat' if n % 2 else 'dog'}{'.,!?'[n // 6].strip('.')}")
    for n in range(24)
]


def test_every_container_gives_the_features_of_loose_files(tmp_path):
    """Each is a split of one run."""
    some = [utterance._replace(subset="train", text=f"n{utterance.number}") for utterance in SOME]
    kinds = [layouts.mls, layouts.hub_parquet, layouts.saved_arrow, layouts.web_shards, layouts.scattered_wenet_shards]
    kinds += [layouts.nemo_tarred, layouts.lhotse_shar, layouts.fleurs]
    given = []
    for kind in kinds:
        kind(random.Random(1), tmp_path / kind.__name__, some)
        given += ["--input", f"{'train' if kind is layouts.mls else kind.__name__}={tmp_path / kind.__name__}"]
    data = prepare("asr", tmp_path / "out", *given)
    loose = {row["target_text"]: row["spectrogram"] for row in records(data.path)}
    assert len(data.splits) == len(kinds)
    assert not rejects(data.path)
    assert not (data.path / ".staging").exists()
    for split in data.splits:
        rows = records(data.path, split)
        assert sorted(row["target_text"] for row in rows) == sorted(loose) != [row["target_text"] for row in rows]
        for row in rows:
            np.testing.assert_array_equal(row["spectrogram"], loose[row["target_text"]])
    assert "Nothing has changed" in prepare("asr", data.path, *given).printed


def test_one_shard_is_read_where_it_lies_and_a_bad_clip_is_named_by_its_member(tmp_path, monkeypatch):
    members = [
        (f"{utterance.number}.{kind}", content)
        for utterance in SOME
        for kind, content in (("flac", utterance.flac), ("txt", utterance.text))
    ]
    path = tar(tmp_path / "a.tar", [*members, ("bad.flac", SOME[0].flac[:300]), ("bad.txt", "a")])
    monkeypatch.setattr("beam_pipeline.files.archives.unpack", None)
    assert command("asr", "--input", path, "--dry-run")[0] == 0
    data = prepare("asr", tmp_path / "out", "--input", path)
    (lost,) = rejects(data.path)
    assert (data.splits, lost["location"]) == ({"train": 24}, f"{path}/bad")
    assert "::" not in lost["detail"]


@pytest.mark.parametrize("layout", [layouts.hub_parquet, layouts.web_shards])
def test_a_compressed_container_is_not_read_again_for_each_row(layout, tmp_path, monkeypatch):
    many = [Utterance(n, 0, "train", "a") for n in range(200)]
    layout(random.Random(0), root := tmp_path / "corpus", many)
    job, readers = opened(AsrSettings(input=root))
    taken = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            taken.append(len(content := super().read(size)))
            return content

    monkeypatch.setattr(storage, "reading", lambda path, size=None: Counting(path))
    paths = [path for rows in tables_of(job, readers) for path in rows["audio"].to_pylist()]
    size = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
    assert len(set(paths)) == 200
    assert all("/corpus/" not in path for path in paths)
    assert size / 2 < sum(taken) < 4 * size


def test_a_large_slice_is_a_file_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_SLICE_IN_MEMORY", 0)
    path = slices.Slice(str(write(tmp_path / "a", b"0123456789")), 2, 5).path
    with storage.reading(path) as file:
        assert (file.read(), file.seek(-2, 2), file.read(9), storage.stat(path).size) == (b"23456", 3, b"56", 5)


def test_index_examples_takes_bytes(tmp_path):
    settings = AsrSettings(output=tmp_path / "out")
    examples = [
        {"id": f"{utterance.number}", "audio": utterance.flac, "transcript": utterance.text} for utterance in SOME
    ]
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam.Create(examples) | beam_pipeline.IndexExamples(settings)
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam_pipeline.WriteDataset(settings)
    assert {row["id"]: row["target_text"] for row in records(tmp_path / "out")} == {
        e["id"]: e["transcript"] for e in examples
    }
    with pytest.raises(Exception, match="'audio': '[0-9,]+ bytes'"), beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | beam.Create([{"audio": SOME[0].flac}])
            | beam_pipeline.IndexExamples(AsrSettings(output=tmp_path / "b"))
        )


def test_a_record_has_both_transcript_and_translation(tmp_path):
    layouts.must_c(None, tmp_path / "corpus", SOME)
    data = prepare(
        "asr",
        tmp_path / "out",
        "--input",
        tmp_path / "corpus",
        "--translation-tokenizer",
        "word",
        "--max-reject-rate",
        0,
    )
    batch, wanted = next(data.numpy_iterator("test", 3)), data.references("test")
    assert data.decode(batch["target_ids"]) == wanted
    assert sorted(wanted) == sorted(utterance.text for utterance in SOME[21:])
    upper = [text.upper() for text in wanted]
    assert data.decode(batch["translation_ids"], "translation") == data.references("test", "translation_text") == upper
    # Two words and the end, after the start; the transcript has neither, since it is for CTC.
    assert batch["translation_mask"].sum(1).tolist() == [3] * 3
    assert set(batch["translation_ids"][:, 2]) == {3}
    assert batch["translation_input_ids"][:, :3].tolist() == [
        [2, *ids[:2]] for ids in batch["translation_ids"].tolist()
    ]
    assert batch["target_length"].tolist() == list(map(len, wanted))
    assert_same_records(
        data.path,
        prepare("asr", tmp_path / "again", "--input", tmp_path / "corpus", "--reuse-transform", data.path).path,
    )


def table(folder, header="path,text,german"):
    rows = [
        f"{write(folder / f'{utterance.number}.flac', utterance.flac).name},{utterance.text},{utterance.text.upper()}"
        for utterance in SOME[:4]
    ]
    return lines(folder / "rows.csv", [header, *rows, "0.flac,a cat,"])


def test_any_table_can_have_translations_that_share_the_vocabulary(tmp_path):
    given = ["--input", table(tmp_path / "in"), "--translation-column", "german", "--shared-vocab", "--no-ctc"]
    data = prepare("asr", tmp_path / "out", *given, "--max-reject-rate", 0.2)
    assert data.vocabulary("translation") == data.vocabulary("target")
    assert {"a", "A"} <= set(data.vocabulary())
    assert rejects(data.path)[0]["detail"] == "the translation is empty"


def test_whisper_translates_with_the_translation(tmp_path):
    model = stand_ins.whisper(tmp_path / "model", seconds=2)
    layouts.must_c(None, tmp_path / "corpus", SOME[:4])
    given = ["--input", tmp_path / "corpus", "--model", model, "--language-column", "language", "--task", "translate"]
    data = prepare("asr", tmp_path / "out", *given, "--timestamps")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    row = next(row for row in records(data.path) if row["transcript_text"] == "a dog a cat")
    spelt = "<|de|><|translate|><|0.00|> A DOG<|0.10|><|0.10|> A CAT<|0.20|><|endoftext|>"
    assert row["target_ids"][: row["target_length"]].tolist() == tokenizer(spelt, add_special_tokens=False).input_ids

    def targets(path, **options):
        job, readers = opened(AsrSettings(input=path, model=model, language="de", **options))
        return checked(job, tables_of(job, readers)[0])["transcript"][0].as_py()

    named = table(tmp_path / "in", "path,text,translation")
    assert (targets(named), targets(named, task="translate")) == ("a dog", "A DOG")
    assert targets(named, task="translate", translation_column="none") == targets(tmp_path / "corpus") == "a dog"
    with pytest.raises(TpuprepError, match="Whisper has one target"):
        targets(named, translation_column="translation")
    (tmp_path / "corpus/de-en").rename(tmp_path / "corpus/en-de")
    with pytest.raises(TpuprepError, match="only into English"):
        targets(tmp_path / "corpus", task="translate")
