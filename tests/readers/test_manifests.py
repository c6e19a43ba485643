"""What a manifest says of its sound: the channel, the duration, the rows to leave out, and where the files are."""

import json

import numpy as np
import pytest

from beam_pipeline import AsrSettings, KeywordsSettings
from tests import stand_ins
from tests.helpers import by_id, opened, prepare, records, rows_of, tone, write
from tests.layouts import lines, tar
from tests.media import heard, scale, through_ffmpeg
from tpuprep import TpuprepError


def manifest(path, rows):
    return lines(path, map(json.dumps, rows))


def call(folder, *channels, name="channel"):
    write(folder / "call.wav", np.stack([tone(1, 500), tone(1, 2000)], axis=1))
    rows = [{"audio": "call.wav", name: channel, "text": f"no {number}"} for number, channel in enumerate(channels)]
    return manifest(folder / "calls.jsonl", rows)


@pytest.mark.parametrize("channels", [(0, 1), (1, 2), ("A", "B"), ("left", "R"), ("0.0", "1.0"), ("ch1", "ch2")])
def test_a_row_names_its_channel(channels, tmp_path):
    assert heard(AsrSettings(input=call(tmp_path, *channels))) == [("no 0", 500), ("no 1", 2000)]


@pytest.mark.parametrize(("number", "first", "hertz"), [(1, 0, 2000), (1, 1, 500), (2, 1, 2000)])
def test_numbers_that_do_not_show_how_they_count_are_a_question(number, first, hertz, tmp_path):
    with pytest.raises(TpuprepError, match="--first-channel 0 or --first-channel 1"):
        opened(AsrSettings(input=call(tmp_path, number)))
    assert heard(AsrSettings(input=call(tmp_path, number), first_channel=first)) == [("no 0", hertz)]


def test_a_column_of_channels_can_be_named_or_turned_off(tmp_path):
    assert heard(AsrSettings(input=call(tmp_path, 1, 0, name="side"), channel_column="side"))[0] == ("no 0", 2000)
    assert [row["channel"] for row in rows_of(AsrSettings(input=call(tmp_path, 1), channel_column="none"))] == [None]


def test_a_broadcaster_is_no_channel_and_a_mono_file_has_only_one(tmp_path):
    assert [row["channel"] for row in rows_of(AsrSettings(input=call(tmp_path, "BBC One", "CNN")))] == [None, None]
    path = call(tmp_path, "A", "B")
    write(tmp_path / "call.wav", tone(1, 500))
    assert heard(AsrSettings(input=path)) == [("no 0", 500), ("no 1", 500)]


@pytest.mark.parametrize(("settings", "field"), [(AsrSettings, "text"), (KeywordsSettings, "label")])
def test_nemo_s_duration_ends_a_clip_and_one_that_overshoots_does_no_harm(settings, field, tmp_path):
    write(tmp_path / "a.wav", scale(3))
    rows = [{"audio_filepath": "a.wav", "duration": seconds, field: "a"} for seconds in (2, 2.96, 9)]
    path, whole = manifest(tmp_path / "manifest.json", rows), ("a", 500, 1000, 1500)
    assert heard(settings(input=path)) == [("a", 500, 1000), whole, whole]
    assert "--duration-column none" in opened(settings(input=path))[0].warnings[0]
    assert heard(settings(input=path, duration_column="none")) == [whole] * 3


def test_rows_that_nemo_skips_are_no_loss(tmp_path):
    marks = [0, False, "", None, 1, True, "low quality"]
    for number in range(len(marks)):
        write(tmp_path / f"{number}.wav", tone(0.5))
    rows = [{"audio_filepath": f"{n}.wav", "text": f"no {n}", "_skipme": mark} for n, mark in enumerate(marks)]
    data = prepare("asr", tmp_path / "out", "--input", manifest(tmp_path / "manifest.json", rows))
    assert sorted(data.references("train")) == ["no 0", "no 1", "no 2", "no 3"]
    assert data.manifest["splits"]["train"]["rejected_by_reason"] == {"excluded": 3}


def test_the_latest_version_of_a_tarred_set_is_read(tmp_path):
    rows = [{"audio_filepath": f"{n}.wav", "duration": 1, "text": f"no {n}", "shard_id": n} for n in range(3)]
    for number, version in enumerate(("", "_version_9", "_version_10")):
        tar(
            tmp_path / f"in/audio_{number}.tar",
            [(f"{number}.wav", write(tmp_path / "a.wav", tone(1, 500 * (number + 1))).read_bytes())],
        )
        manifest(tmp_path / f"in/tarred_audio_manifest{version}.json", rows[: number + 1])
    assert heard(AsrSettings(input=tmp_path / "in")) == [("no 0", 500), ("no 1", 1000), ("no 2", 1500)]


def copied(folder, pattern):
    for number in range(3):
        write(folder / f"voices/wav/u {number}.wav", tone(0.5, 500 * (number + 1)))
    return manifest(folder / "rows.jsonl", [{"audio": pattern.format(n=n), "text": f"no {n}"} for n in range(3)])


@pytest.mark.parametrize(
    "pattern",
    [
        "/home/old/voices/wav/u {n}.wav",
        "/mnt/disk{n}/u {n}.wav",
        "D:\\old\\wav\\u {n}.wav",
        "/data/upload/7/0a1b2c3{n}-u%20{n}.wav",
        "/data/local-files/?d=voices/wav/u%20{n}.wav",
        "http://localhost:8080/files/u%20{n}.wav?token=1",
        "s3://bucket/wav/u {n}.wav",
    ],
)
def test_audio_root_finds_the_clips_of_another_machine(pattern, tmp_path):
    settings = AsrSettings(input=copied(tmp_path, pattern), audio_root=tmp_path / "voices")
    assert heard(settings) == [("no 0", 500), ("no 1", 1000), ("no 2", 1500)]
    assert rows_of(settings)[0]["id"] == "wav/u 0.wav"


def test_paths_that_fit_in_two_ways_are_a_question(tmp_path):
    path = copied(tmp_path, "/old/wav/u {n}.wav")
    for number in range(3):
        write(tmp_path / f"voices/u {number}.wav", tone(0.5))
    with pytest.raises(TpuprepError, match="could be .*/voices/wav/u 0.wav or .*/voices/u 0.wav"):
        opened(AsrSettings(input=path, audio_root=tmp_path / "voices"))


def test_two_paths_never_become_one_clip(tmp_path):
    with pytest.raises(TpuprepError, match="would both be"):
        opened(AsrSettings(input=copied(tmp_path, "/old/speaker{n}/u 0.wav"), audio_root=tmp_path / "voices"))


def test_a_sound_in_a_format_that_is_not_read_is_counted_as_unused(tmp_path):
    write(tmp_path / "in/yes/a.wav", tone())
    write(tmp_path / "in/yes/b.wma", through_ffmpeg(tone(), "asf", "wmav2", 16_000, 32_000))
    write(tmp_path / "in/yes/c.nut", through_ffmpeg(tone(), "nut", "pcm_s16le", 16_000))
    write(tmp_path / "in/yes/d.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.wav\n#EXT-X-ENDLIST\n")
    data = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in")
    assert sorted(by_id(data.path)) == ["yes/a.wav", "yes/b.wma"]
    assert data.manifest["unused"] == {"audio": {"count": 1, "examples": [f"{tmp_path}/in/yes/c.nut"]}}


def with_silence(folder):
    write(folder / "a.wav", scale(5))
    texts = ["a cat", "the cat", " ", "[noise]", None]
    return manifest(
        folder / "a.jsonl", [{"audio": "a.wav", "start": n, "end": n + 1, "text": t} for n, t in enumerate(texts)]
    )


def test_an_empty_transcript_is_kept_only_on_request_and_a_missing_one_never(tmp_path):
    given = ["--input", with_silence(tmp_path), "--keep-empty", "--remove-tags", "--max-reject-rate", 0.2]
    assert heard(AsrSettings(input=tmp_path / "a.jsonl"))[2] == "empty_text"
    data = prepare("asr", tmp_path / "out", *given)
    lengths = {row["target_text"]: row["target_length"] for row in records(data.path)}
    assert lengths == {"a cat": 5, "the cat": 7, "": 0, "[noise]": 0}


@pytest.mark.parametrize("windows", [[], ["--timestamps"]])
def test_whisper_s_labels_for_no_speech_end_at_once(windows, tmp_path):
    model = stand_ins.whisper(tmp_path / "model")
    given = ["--input", with_silence(tmp_path), "--keep-empty", "--remove-tags", "--max-reject-rate", 0.2]
    data = prepare("asr", tmp_path / "out", *given, "--model", model, "--language", "en", *windows)
    batch, tokens = next(data.numpy_iterator("train", data.splits["train"], strings=True)), data.vocabulary()
    labels = {
        text.decode(): [tokens[number] for number in ids[:length]]
        for text, ids, length in zip(batch["target_text"], batch["target_ids"], batch["target_length"], strict=True)
    }
    assert labels.keys() == {"", "[noise]", *(["a cat the cat"] if windows else ["a cat", "the cat"])}
    assert labels[""] == ["<|en|>", "<|transcribe|>", "<|notimestamps|>", "<|endoftext|>"]
    assert labels["[noise]"] == labels[""]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["0.00000E+00", "1.00"], [(1, None), (2, None)]), (["0", "#N/A"], [(1, None), (None, "no_channel")])],
)
def test_channels_as_a_spreadsheet_spells_them_are_never_averaged(cells, expected, tmp_path):
    write(tmp_path / "a.wav", np.stack([tone(), tone(1, 900)], 1))
    table = write(tmp_path / "t.csv", "path,channel,text\n" + "".join(f"a.wav,{cell},a cat\n" for cell in cells))
    assert [(row["channel"], row["reason"]) for row in rows_of(AsrSettings(input=table))] == expected


def test_a_table_without_a_header_may_name_a_file_for_each_transcript(tmp_path):
    for name in "ab":
        write(tmp_path / f"wav/{name}.wav", tone())
        write(tmp_path / f"txt/{name}.txt", f"take {name}\n")
    table = write(tmp_path / "t.csv", "wav/a.wav,txt/a.txt\nwav/b.wav,txt/b.txt\n")
    assert [row["transcript"] for row in rows_of(AsrSettings(input=table))] == ["take a", "take b"]
