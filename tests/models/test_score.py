"""`tpuprep score`, with the smallest real models."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import tpuprep
from beam_pipeline.models import networks
from beam_pipeline.models.choice import choose_model
from tests.models import joining, planting
from tests.models.running import news, prepare, run, utterances, write_table

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WHISPER = "openai/whisper-tiny"
OF_TEXT = ("number", "source", "target", "planted")
OF_SPEECH = ("number", "path", "text", "planted")


def pairs_in(folder, rows, *more):
    table = write_table(folder / "pairs.csv", OF_TEXT, rows)
    return prepare(folder / "out", "translation", "--input", table, *more)


def scores_of(directory):
    return planting.by_row(directory, "score")


def test_wrong_pairs_are_found_after_a_kill_and_an_append_and_then_removed(corpora, on_hub, tmp_path):
    rows, out = planting.wrong_pairs(news(corpora, "deu")[:700], ["unrelated", "next line"]), tmp_path / "out"
    before = pairs_in(tmp_path, rows[:600], "--pack").table().sort_by("id")
    words = [sys.executable, "-m", "launch", "score", out, "--with", on_hub(ENCODER), "--local-workers", "1"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as killed:
        while killed.poll() is None and not (results := list(out.glob(".staging/results/" + "?" * 32))):
            time.sleep(0.05)
        killed.send_signal(signal.SIGKILL)
    assert "score" not in tpuprep.load(out).table().schema.names
    saved = json.loads(results[0].read_text())
    saved["values"][0][0] = 0.98765  # Only a run that takes this up can give that score.
    results[0].write_text(json.dumps(saved))

    run("tpuprep", "score", out, "--with", ENCODER)
    first = scores_of(out)
    assert {0.9876, 0.9877} & set(first.values())
    kept = ["id", "source", "target", "shard", "record", "place_in_record"]
    assert tpuprep.load(out).table().sort_by("id").select(kept) == before.select(kept)

    pairs_in(tmp_path, rows, "--pack", "--append")
    printed = run("tpuprep", "score", out)
    assert first.items() < scores_of(out).items()  # With the made-up one, so these were not scored again.
    assert None not in scores_of(out).values()
    assert 7 < float(re.search(r"About ([\d.]+)% of their labels", printed)[1]) < 13
    shares = {kind: hits / count for kind, (hits, count) in planting.found(rows, out).items()}
    assert shares["unrelated"] >= 0.95
    assert shares["next line"] >= 0.7
    assert shares[planting.TRUE] < 0.015

    wrong = planting.flagged(out)
    assert "have all been removed" not in printed
    assert "have all been removed" in run("tpuprep", "remove", out, "--findings", "wrong_translation")
    assert scores_of(out).keys() == {row[0] for row in rows} - wrong
    run("tpuprep", "verify", out)


def test_a_model_that_lacks_the_language_says_so_and_flags_nothing(corpora, on_hub, tmp_path):
    pairs = [(source, re.sub(r"[ -~]", "", target)) for source, target in news(corpora, "zho-CN")[:200]]
    pairs_in(tmp_path, planting.wrong_pairs(pairs, ["unrelated"]))
    printed = run("tpuprep", "score", tmp_path / "out", "--with", on_hub("sentence-transformers/all-MiniLM-L6-v2"))
    assert "cannot tell true labels from mismatched ones" in printed
    assert not planting.flagged(tmp_path / "out")


def test_each_kind_of_wrong_transcript_is_found_in_a_corpus_that_has_moved(corpora, on_hub, tmp_path):
    (tmp_path / "old").mkdir()
    clips = [(shutil.copy(path, tmp_path / "old"), text) for path, text in utterances(corpora)[8:48]]
    rows = planting.wrong_transcripts(clips, ["swapped", "last third missing", "extra words", "other language"])
    out, table = tmp_path / "out", write_table(tmp_path / "clips.csv", OF_SPEECH, rows)
    prepare(out, "asr", "--input", table, "--no-ctc")
    (tmp_path / "old").rename(tmp_path / "new")
    assert "--audio-root" in run("tpuprep", "score", out, "--with", on_hub(WHISPER), status=1)

    changed, other = (row for row in [row for row in rows if row[3] == planting.TRUE][:2])
    shutil.copy(*(row[1].replace("/old/", "/new/") for row in (other, changed)))
    printed = run("tpuprep", "score", out, "--with", WHISPER, "--audio-root", tmp_path / "new")
    assert "The audio of 1 example is gone or has changed" in printed
    assert [name for name, score in scores_of(out).items() if score is None] == [changed[0]]
    assert planting.flagged(out) == {row[0] for row in rows if row[3] != planting.TRUE}
    section = (out / "report.html").read_text().partition("--findings wrong_transcript</pre>")[0]
    assert [part for part in ("<audio", "Heard", "<mark>Hamburg </mark>") if part not in section] == []


def test_a_ctc_model_scores_stored_waveforms_whatever_their_case_and_numerals(corpora, on_hub, tmp_path):
    lines = [line.split("|") for line in (corpora / "ljspeech/metadata.csv").read_text().splitlines()]
    rows = [[name, corpora / f"ljspeech/wavs/{name}.wav", raw, ""] for name, raw, _ in (lines[1], *lines[6:])]
    table = write_table(tmp_path / "clips.csv", OF_SPEECH, rows)
    prepare(tmp_path / "out", "asr", "--input", table, "--store", "waveform", "--sample-rate", 22050)
    printed = run("tpuprep", "score", tmp_path / "out", "--with", on_hub(joining.ALIGNER))
    assert "too few different labels" in printed
    assert "1455" in rows[1][2]
    assert min(scores_of(tmp_path / "out").values()) > 0.85


def test_whisper_hears_what_transformers_generates(corpora, on_hub):
    clips = [joining.samples_of(path) for path, _ in utterances(corpora)[:12:2]]
    recogniser = networks.load(choose_model("--with", on_hub(WHISPER), ["whisper"]))
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    given = processor(clips, sampling_rate=16_000, return_tensors="pt")
    expected = processor.batch_decode(recogniser.model.generate(**given, language="en"), skip_special_tokens=True)
    assert [heard[:2] for heard in recogniser.transcribe(clips, "")] == [(text.strip(), "en") for text in expected]


@pytest.fixture(scope="module")
def like_labse(on_hub, tmp_path_factory):
    """It pools its first token, and then has a dense layer."""
    from sentence_transformers import models

    words = models.Transformer(on_hub("sentence-transformers/all-MiniLM-L6-v2"))
    layers = [words, models.Pooling(384, "cls"), models.Dense(384, 64), models.Normalize()]
    SentenceTransformer(modules=layers).save(str(folder := tmp_path_factory.mktemp("encoder")))
    return folder


def test_an_encoder_has_its_own_pooling(corpora, on_hub, like_labse):
    texts = [text for pair in news(corpora)[:10] for text in pair] + ["word " * 600]
    for name in (on_hub(ENCODER), str(like_labse)):
        ours = networks.load(choose_model("--with", name, ["encoder"])).embed(texts)
        assert ours == pytest.approx(SentenceTransformer(name).encode(texts, normalize_embeddings=True), abs=1e-5)


def test_pickled_weights_and_a_model_s_own_code_are_never_run(like_labse, tmp_path):
    pickled, coded = (shutil.copytree(like_labse, tmp_path / name) for name in ("pickled", "coded"))
    torch.save(transformers.AutoModel.from_pretrained(pickled).state_dict(), pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (coded / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (coded / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for folder in (pickled, coded):
        with pytest.raises(tpuprep.TpuprepError, match="cannot be loaded"):
            networks.load(choose_model("--with", str(folder), ["encoder"]))
    assert not (tmp_path / "ran").exists()


def test_what_a_model_s_workers_import_has_no_tensorflow():
    modules = ["runners.local.forks", "stages.score", "stages.segment", "models.networks"]
    code = (
        "".join(f"import beam_pipeline.{name}; " for name in modules) + "import sys; print('tensorflow' in sys.modules)"
    )
    assert run("python", "-c", code).endswith("False\n")
