"""What needs no model: refusals, and reading segments."""

import importlib.util

import pytest

from tests import stand_ins
from tests.helpers import command, prepare, refusal, tone, write


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="PyTorch is installed")
@pytest.mark.parametrize("words", [["score", "out"], ["segment", "--input", "in", "--output", "out"]])
def test_without_the_extra_the_message_gives_the_install_command(words):
    status, printed = command(*words)
    assert status == 1
    assert 'pip install ".[models]"' in printed


@pytest.mark.parametrize("with_text", [True, False])
def test_raw_recordings_are_sent_to_segment(tmp_path, with_text):
    write(tmp_path / "in/talk.wav", tone(31))
    if with_text:
        write(tmp_path / "in/talk.txt", "some words")
    message = refusal("asr", tmp_path / "out", "--input", tmp_path / "in", "--max-seconds", 30)
    assert "tpuprep segment" in message


def test_no_window_is_joined_across_speech_that_was_left_out_or_a_row_that_was_deleted(tmp_path):
    path = write(tmp_path / "talk.wav", tone(20))
    rows = ["1,2,a,1", "2.5,4,b,0.5", "6,7,c,0.2", "7,8,d,0", "10,11,f,0.5"]
    write(
        tmp_path / "cut/segments.csv",
        "path,start,end,text,silence_before\n" + "".join(f"{path},{row}\n" for row in rows),
    )
    stand_ins.whisper(tmp_path / "model")
    options = ["--model", tmp_path / "model", "--language", "en", "--timestamps"]
    table = prepare("asr", tmp_path / "out", "--input", tmp_path / "cut", *options).table()
    windows = table.sort_by("start").group_by("example_id", use_threads=False).aggregate([("transcript", "list")])
    assert windows["transcript_list"].to_pylist() == [["a", "b"], ["c", "d"], ["f"]]


def test_a_holdout_keeps_a_recording_s_segments_together(tmp_path):
    paths = [write(tmp_path / f"{number}.wav", tone(4) / (number + 1)) for number in range(12)]
    lines = "".join(f"{path},{start},{start + 0.9},some words,0.1\n" for path in paths for start in range(3))
    write(tmp_path / "cut/segments.csv", "path,start,end,text,silence_before\n" + lines)
    table = prepare("asr", tmp_path / "out", "--input", tmp_path / "cut", "--holdout", "test=0.4").table()
    splits = table.group_by("audio").aggregate([("split", "distinct")])["split_distinct"].to_pylist()
    assert set(map(tuple, splits)) == {("train",), ("test",)}
