"""What lies in an input and is not used, and results that cannot be meant, are said plainly."""

import json

import numpy as np
import pytest

from beam_pipeline.settings import JOBS
from tests.helpers import by_id, command, numpy_stft, prepare, reasons, tone, write


def test_unused_audio_tables_columns_and_lines_are_counted_everywhere(tmp_path):
    root = tmp_path / "corpus"
    for number in range(7):
        write(root / f"clips/{number}.wav", tone(0.2))
    (tmp_path / "link").symlink_to(root)
    rows = f"clips/0.wav,a,1,9:30\n{tmp_path}/link/clips/1.wav,b,2,9:31\n"
    write(root / "metadata.csv", f"My clips\nfile_name,text,fold,recording_time\n{rows}")
    write(root / "extra/test.tsv", "clips/2.wav\tc\n")
    write(root / "README.txt", "Notes are no table.")
    data = prepare("asr", tmp_path / "out", "--input", root)
    assert data.manifest["unused"] == {
        "audio": {"count": 5, "examples": [f"{root}/clips/{number}.wav" for number in (2, 3, 4)]},
        "columns": {"count": 2, "examples": [f"{name} in {root}/metadata.csv" for name in ("fold", "recording_time")]},
        "lines": {"count": 1, "examples": [f"{root}/metadata.csv:1"]},
        "tables": {"count": 1, "examples": [f"{root}/extra/test.tsv"]},
    }
    for shown in (data.printed, (data.path / "report.html").read_text(), command("inspect", data.path)[1]):
        assert f"5 audio files, such as {root}/clips/2.wav" in shown
        assert f"1 table: {root}/extra/test.tsv" in shown


@pytest.mark.long
@pytest.mark.parametrize("job", JOBS)
def test_a_corpus_that_is_read_whole_has_nothing_unused(job, made):
    assert made(job).manifest["unused"] == {}
    assert "Not used" not in made(job).printed


def test_misreadings_that_show_only_over_the_whole_corpus(tmp_path):
    for number, name in enumerate(("train/a.wav", "train/b.wav", "test/c.wav")):
        write(tmp_path / name, tone(0.3, hz=400 + 100 * number))
    rows = [("train/a.wav", "1", "train"), ("train/a.wav", "2", "train"), ("test/c.wav", "3", "train")]
    rows += [("train/b.wav", "4", "train"), ("train/b.wav", "4", "dev")]
    table = write(
        tmp_path / "t.jsonl",
        "\n".join(json.dumps(dict(zip(("path", "text", "split"), row, strict=True))) for row in rows),
    )
    data = prepare("asr", tmp_path / "out", "--input", table)
    said = "\n".join(data.manifest["warnings"])
    assert f"1 file came with more than one transcript and no end, such as {tmp_path}/train/a.wav" in said
    assert f"1 clip from a folder that is named for evaluation, such as {tmp_path}/test/c.wav" in said
    assert "Nearly all the transcripts are numbers, such as '1'" in said
    assert data.manifest["leaks"]["clips"] == 1


def test_a_file_that_is_silent_in_itself_is_told_of_once(tmp_path):
    write(tmp_path / "in/a/empty.wav", np.zeros(16_000))
    write(tmp_path / "in/b/tone.wav", tone())
    printed = prepare("keywords", tmp_path / "found", "--input", tmp_path / "in").printed
    assert "Found silent in 1" in printed
    assert "came out silent" not in printed
    printed = prepare("keywords", tmp_path / "plain", "--input", tmp_path / "in", "--no-findings").printed
    assert "1 clip came out silent, such as a/empty.wav" in printed


def test_sound_never_becomes_silence_without_a_word(tmp_path):
    write(tmp_path / "in/a/wired.wav", np.stack([tone(), -tone()], 1))
    write(tmp_path / "in/a/late.wav", np.r_[np.zeros(20_000), tone()])
    write(tmp_path / "in/b/right.flac", np.stack([0 * tone(), tone()], 1))
    data = prepare("keywords", tmp_path / "mean", "--input", tmp_path / "in", "--max-reject-rate", 0.5)
    assert reasons(data.path) == {"a/wired.wav": "channels_cancel"}
    assert "1 clip came out silent, such as a/late.wav" in data.printed

    data = prepare("keywords", tmp_path / "left", "--input", tmp_path / "in", "--channel", 1)
    assert "2 clips came out silent, such as a/late.wav, b/right.flac" in data.printed
    stored = by_id(data.path)["a/wired.wav"]["spectrogram"]
    np.testing.assert_allclose(stored, numpy_stft(tone()), atol=5e-3)
    np.testing.assert_allclose(data.transform_files(tmp_path / "in/a/wired.wav")["spectrogram"][0], stored, atol=1e-5)


def test_unused_background_noise_gets_advice_only_from_the_job_that_has_the_flag(tmp_path):
    for name in ("yes/a.wav", "no/b.wav", "_background_noise_/hum.wav"):
        write(tmp_path / "in" / name, tone())
    assert "With --silence" in prepare("keywords", tmp_path / "words", "--input", tmp_path / "in").printed
    table = write(tmp_path / "in/t.csv", "path,text\nyes/a.wav,yes\nno/b.wav,no\n")
    printed = prepare("asr", tmp_path / "speech", "--input", table.parent).printed
    assert "_background_noise_/hum.wav" in printed
    assert "--silence" not in printed
