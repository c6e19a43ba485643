"""`tpuprep segment`, on recordings that are joined from real speech."""

import json
import shutil

import jiwer
import numpy as np
import pytest
import soundfile
import transformers

from tests.models import joining
from tests.models.joining import ALIGNER
from tests.models.running import news, prepare, run, utterances, write_table

WHISPER = "openai/whisper-tiny"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def short_utterances(corpora, count):
    return utterances(corpora)[2 : 2 + count]


@pytest.fixture(scope="module")
def aligned(corpora, on_hub, tmp_path_factory):
    """One run over a folder: a loose book in noise, LJSpeech with late subtitles, and three that must be rejected."""
    folder, clips = tmp_path_factory.mktemp("aligned"), short_utterances(corpora, 16)
    starts = joining.join([path for path, _ in clips], folder / "in/book.flac", pause=0, snr=15)
    lines, missing = joining.loose_text([text for _, text in clips], [source for source, _ in news(corpora)])
    (folder / "in/book.txt").write_text("\n".join(["Chapter 12", *lines]), "utf-8-sig", newline="\r\n")

    rows = [line.split("|") for line in (corpora / "ljspeech/metadata.csv").read_text().splitlines()]
    joining.join([corpora / f"ljspeech/wavs/{row[0]}.wav" for row in rows], folder / "in/printing.wav", pause=0, snr=15)
    cues = (f"{n + 1}\n00:0{n + 1}:00,000 --> 00:0{n + 1}:05,000\n{row[1]}\n\n" for n, row in enumerate(rows))
    (folder / "in/printing.en.srt").write_text("".join(cues))

    for name, text in (("foreign", news(corpora, "rus")[0][1]), ("other", rows[0][1]), ("damaged", "some words")):
        shutil.copy(clips[-1][0], folder / f"in/{name}.flac")
        (folder / f"in/{name}.txt").write_text(text)
    (folder / "in/damaged.flac").write_bytes(clips[-1][0].read_bytes()[:30_000])
    run("tpuprep", "segment", "--input", folder / "in", "--align-with", on_hub(ALIGNER), "--output", folder / "cut")
    return folder, joining.spoken_words(clips, starts, missing), " ".join(row[1] for row in rows)


def of_recording(rows, name):
    return [row for row in rows if row["path"].endswith(name)]


def test_segments_have_exactly_their_words_though_the_text_is_loose(aligned):
    kept, inexact = joining.fit(of_recording(joining.segments_in(aligned[0] / "cut"), "book.flac"), aligned[1])
    assert not inexact
    assert kept >= 0.9


def test_raw_text_aligns_whole_from_subtitles_whose_times_are_off(aligned):
    segments = of_recording(joining.segments_in(aligned[0] / "cut"), "printing.wav")
    assert list(segments[0]) == ["path", "start", "end", "text", "score", "silence_before"]
    assert "1455" in aligned[2]
    assert " ".join(segment["text"] for segment in segments) == aligned[2]


def test_every_second_and_word_is_accounted_for(aligned):
    folder = aligned[0]
    rows = of_recording([*joining.segments_in(folder / "cut"), *lines_of(folder / "cut/left_out.jsonl")], "book.flac")
    rows.sort(key=lambda row: (row["start"], row["end"]))
    timed = [row for row in rows if row["end"] > row["start"]]
    assert [row["start"] for row in timed] == [0, *(row["end"] for row in timed[:-1])]
    assert timed[-1]["end"] == pytest.approx(soundfile.info(folder / "in/book.flac").duration, abs=0.001)
    assert (
        " ".join(row.get("text", "") for row in rows).split() == (folder / "in/book.txt").read_text("utf-8-sig").split()
    )


def test_what_cannot_be_aligned_is_rejected_with_its_cause(aligned):
    reasons = {row["id"]: row["reason"] for row in lines_of(aligned[0] / "cut/rejects.jsonl")}
    assert reasons == {"foreign.flac": "other_script", "other.flac": "other_text", "damaged.flac": "corrupt"}


def test_segments_become_a_batch_that_whisper_finds_likely(aligned, on_hub):
    options = ["--model", on_hub(WHISPER), "--language", "en", "--timestamps", "--lowercase"]
    data = prepare(aligned[0] / "out", "asr", "--input", aligned[0] / "cut", *options)
    assert sorted(data.table()["transcript"].to_pylist()) == sorted(
        row["text"] for row in joining.segments_in(aligned[0] / "cut")
    )
    train = data.torch_dataset("train")
    batch = train.collate([train[number] for number in range(len(train))])
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER).requires_grad_(False)
    mismatched = batch | {"input_features": batch["input_features"].roll(1, 0)}
    assert 2 * model(**batch).loss < model(**mismatched).loss


def test_a_table_s_recordings_are_transcribed_and_keep_their_columns(corpora, on_hub, tmp_path):
    clips = short_utterances(corpora, 8)
    for name, some in (("a", clips[:4]), ("b", clips[4:])):
        joining.join([path for path, _ in some], tmp_path / f"{name}.wav", pause=3)
    rows = [("a.wav", "ann", "train", "north"), ("b.wav", "bob", "test", "south")]
    table = write_table(tmp_path / "talks.csv", ("path", "speaker", "split", "accent"), rows)
    run("tpuprep", "segment", "--input", table, "--transcribe-with", on_hub(WHISPER), "--output", tmp_path / "cut")
    segments = joining.segments_in(tmp_path / "cut")
    plain = transformers.AutoTokenizer.from_pretrained(WHISPER).normalize
    assert (
        jiwer.wer(plain(" ".join(text for _, text in clips)), plain(" ".join(row["text"] for row in segments))) < 0.15
    )
    data = prepare(tmp_path / "out", "asr", "--input", tmp_path / "cut", "--keep", "accent")
    names = ("speaker", "split", "accent")
    assert {tuple(row[name] for name in names) for row in data.table().to_pylist()} == {row[1:] for row in rows}
    assert {row["language"] for row in segments} == {"en"}


def test_speech_alone_is_cut_at_its_pauses_and_feeds_the_audio_job(corpora, tmp_path):
    """Only the second channel has the speech."""
    paths = [path for path, _ in short_utterances(corpora, 12)]
    starts = joining.join(paths, tmp_path / "mono.wav", pause=4)
    speech = joining.samples_of(tmp_path / "mono.wav")
    soundfile.write(tmp_path / "call.wav", np.stack([speech * 0, speech], 1), joining.RATE)
    words = ["tpuprep", "segment", "--input", tmp_path / "call.wav", "--output", tmp_path / "cut"]
    run(*words, "--channel", 2, "--max-seconds", 4)
    segments, ends = joining.segments_in(tmp_path / "cut"), [*starts[1:], len(speech) / joining.RATE]
    assert all(1 <= round(row["end"] - row["start"], 3) <= 4 for row in segments)
    inside = [
        any(a - 0.3 <= row["start"] < row["end"] <= b - 3.7 for a, b in zip(starts, ends, strict=True))
        for row in segments
    ]
    assert all(inside)
    energy = sum(np.sum(speech[round(row["start"] * 16_000) : round(row["end"] * 16_000)] ** 2) for row in segments)
    assert energy > 0.98 * np.sum(speech**2)
    assert "Pass --overwrite" in run(*words, status=1)
    table = prepare(tmp_path / "out", "audio", "--input", tmp_path / "cut", "--max-seconds", 4).table().sort_by("start")
    assert table["start"].to_pylist() == [row["start"] for row in segments]
    assert min(table["level"].to_pylist()) > -45
