"""Every layout holds the same three utterances, and must give the same rows. A new reader adds one function."""

import csv
import json

import numpy as np
import pytest

from beam_pipeline import AsrSettings, check_reader
from beam_pipeline.jobs import asr
from beam_pipeline.readers.audio.kaldi_commands import conversion_in
from tests import layouts
from tests.helpers import as_csv, opened, rows_of, tone, write
from tpuprep import TpuprepError

TEXTS = ["null", "007", '"an open quote, and é']
SOUNDS = [tone(0.5, hz) for hz in (300, 600, 900)]


def audio_files(folder, names):
    for name, sound in zip(names, SOUNDS, strict=True):
        write(folder / name, sound, format="FLAC")
    return list(zip(names, TEXTS, strict=True))


def librispeech(root):
    rows = audio_files(root / "train-clean-100/19/198", [f"19-198-000{n}.flac" for n in range(3)])
    write(root / "train-clean-100/19/198/19-198.trans.txt", "".join(f"{name[:-5]} {text}\n" for name, text in rows))


def common_voice(root):
    rows = audio_files(root / "en/clips", [f"common_voice_{n}.mp3" for n in range(3)])
    table = "client_id\tpath\tsentence\tup_votes\tsegment\n" + "".join(f"c\t{name}\t{text}\t2\n" for name, text in rows)
    for name in ("train", "validated"):
        write(root / f"en/{name}.tsv", table)


def ljspeech(root):
    rows = audio_files(root / "wavs", [f"LJ001-000{n}.wav" for n in range(3)])
    write(root / "metadata.csv", "".join(f"{name[:-4]}|as written|{text}\n" for name, text in rows))


def nemo(root):
    write(root / "long.flac", np.concatenate(SOUNDS))
    rows = [
        {"audio_filepath": "long.flac", "offset": n / 2, "duration": 0.5, "text": text} for n, text in enumerate(TEXTS)
    ]
    write(root / "train_manifest.json", "".join(json.dumps(row) + "\n" for row in rows))


def kaldi(root):
    write(root / "audio/long one.flac", np.concatenate(SOUNDS))
    write(root / "data/train/wav.scp", "rec flac -c -d -s 'audio/long one.flac' |\n")
    write(root / "data/train/segments", "".join(f"u{n} rec {n / 2} {n / 2 + 0.5 if n < 2 else -1}\n" for n in range(3)))
    write(root / "data/train/text", "".join(f"u{n}\t{text}\n" for n, text in enumerate(TEXTS)))


def deepspeech(root):
    rows = audio_files(root, [f"{n}.wav" for n in range(3)])
    write(
        root / "train.csv",
        as_csv([("wav_filename", "wav_filesize", "transcript"), *((root / n, 1, t) for n, t in rows)]),
    )


def huggingface(root):
    rows = audio_files(root / "data/train", [f"{n}.flac" for n in range(3)])
    write(root / "data/train/metadata.csv", as_csv([("file_name", "transcription"), *rows], quoting=csv.QUOTE_ALL))


def table(root):
    write(
        root / "list.txt",
        "".join(f"{name}\t{text}\n" for name, text in audio_files(root, [f"{n}.wav" for n in range(3)])),
    )


def segments(root):
    write(root / "long.flac", np.concatenate(SOUNDS))
    rows = [("long.flac", n / 2, n / 2 + 0.5, text, 1, 0) for n, text in enumerate(TEXTS)]
    write(root / "segments.csv", as_csv([("path", "start", "end", "text", "score", "silence_before"), *rows]))


LAYOUTS = {
    make.__name__.replace("_", "-"): make
    for make in (librispeech, common_voice, ljspeech, nemo, kaldi, deepspeech, huggingface, table, segments)
}


READERS = {reader.name: reader for reader in asr.KIND.readers}


def test_every_reader_has_a_case():
    assert set(LAYOUTS) | {name for name, *_ in layouts.SPEECH.values()} == set(READERS) <= set(AsrSettings.formats)


@pytest.mark.parametrize("name", LAYOUTS)
def test_conformance(name, tmp_path):
    LAYOUTS[name](root := tmp_path / "corpus")
    settings = AsrSettings(input=root)
    assert [reader.name for reader in opened(settings).readers] == [name]
    rows = rows_of(settings)
    assert rows == rows_of(AsrSettings(input=root, format=name))
    assert [row["transcript"] for row in rows] == TEXTS
    assert all(row["location"].startswith(str(root)) for row in rows)
    expected = [
        {"transcript": text, "split": "train", "waveform": sound} for text, sound in zip(TEXTS, SOUNDS, strict=True)
    ]
    check_reader(READERS[name], settings, expected)


@pytest.mark.parametrize(("name", "separator"), [("corrected.CSV", ";"), ("corrected.tsv", "\t")])
def test_segments_that_are_saved_under_another_name_keep_their_silences(tmp_path, name, separator):
    write(tmp_path / "talk.wav", tone(3))
    write(tmp_path / name, "path,start,end,text,silence_before\ntalk.wav,1,2,hello,0.25\n".replace(",", separator))
    [reader] = opened(AsrSettings(input=tmp_path / name)).readers
    [row] = (row for section in reader.sections() for row in reader.read(section))
    assert row["silence_before"] == 0.25


def test_kaldi_accounts_for_what_is_on_one_side_only(tmp_path):
    write(tmp_path / "a.wav", tone(0.1))
    write(tmp_path / "wav.scp", f"a a.wav\nb a.wav\nc touch {tmp_path}/ran |\n")
    write(tmp_path / "text", "a one\nc three\nd four\n")
    found = {row["id"]: row["reason"] for row in rows_of(AsrSettings(input=tmp_path))}
    assert found == {"a": None, "b": "no_transcript", "c": "shell_command", "d": "missing"}
    assert not (tmp_path / "ran").exists()


def test_librispeech_accounts_for_what_is_on_one_side_only(tmp_path):
    librispeech(tmp_path)
    (chapter := tmp_path / "train-clean-100/19/198").joinpath("19-198-0001.flac").rename(chapter / "19-198-0009.flac")
    assert [row["reason"] for row in rows_of(AsrSettings(input=tmp_path))] == [None, "missing", None, "no_transcript"]


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("/usr/bin/flac -cds a.flac |", "a.flac"),
        ("sox a.mp3 -t wav -r 16k -b 16 -c 1 - |", "a.mp3"),
        ("sox -t flac a.flac -t wav - |", "a.flac"),
        ("ffmpeg -v 8 -i 'a b.m4a' -f wav -acodec pcm_s16le -ar 16000 -ac 1 pipe:1 |", "a b.m4a"),
        ("sox a.wav -t wav - speed 0.9 |", None),
        ("sox -r 8000 a.wav -t wav - |", None),
        ("sox -m a.wav b.wav -t wav - |", None),
        ("ffmpeg -ss 3 -i a.mp3 -f wav - |", None),
        ("flac -cds a.flac | sox - -t wav - |", None),
        ("flac -cds $(id).flac |", None),
        ("sph2pipe -f wav -t 0:5 a.sph |", None),
        ("sph2pipe -f wav -p a.sph |", "a.sph"),
        ("|", None),
    ],
)
def test_only_a_plain_conversion_names_its_file(command, file):
    assert conversion_in(command) == (file and (file, None))


def test_a_manifest_whose_files_are_elsewhere_says_where_it_looked(tmp_path):
    with pytest.raises(TpuprepError, match=f"'x/a.wav' would be {tmp_path}/x/a.wav"):
        rows_of(AsrSettings(input=write(tmp_path / "t.csv", "path,text\nx/a.wav,hello\n")))
