"""A text file beside each clip, and Audacity's labels."""

import pytest

from beam_pipeline import AsrSettings, KeywordsSettings
from tests.helpers import opened, prepare, rows_of, tone, write
from tests.media import heard, scale
from tpuprep import TpuprepError

LABELS = '0.000000\t1.000000\ta cat\n\\\t100.0\t900.0\n2,000000\t3,000000\t"sat"\n3.500000\t3.500000\there\n4.0 oops\n'


def clips(folder, *endings, count=2):
    for number in range(count):
        write(folder / f"test{number}.wav", tone(0.5, 500 * (number + 1)))
        for ending in endings:
            write(folder / f"test{number}.{ending}", f"{ending.partition('.')[0]}\r\nno {number}\r\n")
    return folder


@pytest.mark.parametrize("ending", ["txt", "lab", "TXT", "wav.txt", "normalized.txt"])
def test_each_clip_gets_the_text_beside_it(ending, tmp_path):
    word = ending.partition(".")[0]
    assert heard(AsrSettings(input=clips(tmp_path, ending))) == [(f"{word} no 0", 500), (f"{word} no 1", 1000)]


def test_two_texts_for_a_clip_are_a_question_that_the_flag_settles(tmp_path):
    clips(tmp_path, "original.txt", "normalized.txt")
    with pytest.raises(TpuprepError, match="--text-column normalized or --text-column original"):
        opened(AsrSettings(input=tmp_path))
    assert heard(AsrSettings(input=tmp_path, text_column="original"))[0] == ("original no 0", 500)


def test_folders_give_splits_and_all_that_has_no_partner_is_accounted_for(tmp_path):
    for split in ("train/ann", "dev"):
        clips(tmp_path / "in" / split, "txt", count=3)
    (tmp_path / "in/train/ann/test0.txt").unlink()
    (tmp_path / "in/train/ann/test1.wav").unlink()
    write(tmp_path / "in/notes.txt", "Recorded in May.")
    data = prepare("asr", tmp_path / "out", "--input", tmp_path / "in", "--max-reject-rate", 0.9)
    assert data.references("train") == ["txt no 2"]
    assert data.splits["validation"] == 3
    assert data.manifest["splits"]["train"]["rejected_by_reason"] == {"missing": 1, "no_transcript": 1}
    assert data.manifest["unused"] == {"tables": {"count": 1, "examples": [f"{tmp_path}/in/notes.txt"]}}


def test_a_manifest_says_more_than_the_files_beside_its_clips(tmp_path):
    write(clips(tmp_path / "wavs", "txt").parent / "list.txt", "wavs/test0.wav|a cat\nwavs/test1.wav|a dog\n")
    assert heard(AsrSettings(input=tmp_path)) == [("a cat", 500), ("a dog", 1000)]


def test_phones_with_htk_s_times_are_no_transcript(tmp_path):
    write(clips(tmp_path, "lab") / "test1.lab", "0 2300000 sil\n2300000 5000000 ah\n")
    assert heard(AsrSettings(input=tmp_path)) == [("lab no 0", 500), "malformed_row"]


@pytest.mark.parametrize("settings", [AsrSettings, KeywordsSettings])
def test_each_of_audacity_s_labels_gets_its_own_stretch(settings, tmp_path):
    write(tmp_path / "day.wav", scale(5))
    write(tmp_path / "day.txt", LABELS)
    assert heard(settings(input=tmp_path)) == [("a cat", 500), ('"sat"', 1500), "markup", "malformed_row"]


def test_label_folders_stay_the_labels_unless_the_user_names_audacity(tmp_path):
    write(tmp_path / "birds/day.wav", scale(5))
    write(tmp_path / "birds/day.txt", LABELS)
    assert rows_of(KeywordsSettings(input=tmp_path))[0]["label"] == "birds"
    assert rows_of(KeywordsSettings(input=tmp_path, format="audacity"))[0]["label"] == "a cat"


@pytest.mark.parametrize(
    "line",
    [
        '1\t2.5\tLate, my "friend"',
        '1.00000E+00\t2.50000E+00\tLate, my "friend"',
        '1,0;2,5;"Late, my ""friend"""',
        '1.000000,2.500000,"Late, my ""friend"""',
        '"1.0"\t"2.5"\t"Late, my ""friend"""',
    ],
)
def test_labels_that_a_spreadsheet_has_saved_again_are_still_labels(line, tmp_path):
    write(tmp_path / "a.wav", tone(3))
    write(tmp_path / "a.txt", f"{line}\n")
    (row,) = rows_of(AsrSettings(input=tmp_path))
    assert (row["start"], row["duration"], row["transcript"]) == (1, 1.5, 'Late, my "friend"')


@pytest.mark.parametrize("text", ["1,2,3 go", "3.5, 4.5 and 6 are sizes", "10 20 30"])
def test_a_transcript_may_start_with_numbers(text, tmp_path):
    write(tmp_path / "a.wav", tone(3))
    write(tmp_path / "a.txt", text)
    assert [row["transcript"] for row in rows_of(AsrSettings(input=tmp_path))] == [text]
