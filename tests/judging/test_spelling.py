import pytest

from beam_pipeline.models.spelling import agreement


@pytest.mark.parametrize(
    "written, heard, language",
    [
        ("Hello, World!", "HELLO WORLD", "en"),
        ("a well-known caf\u00e9", "a well known cafe", "en"),
        ("printed in 1455", "PRINTED IN FOURTEEN FIFTY FIVE", "en"),
        ("ONE THOUSAND FOUR HUNDRED FIFTY FIVE BOOKS", "1,455 books", "en"),
        ("the 21st of May", "the twenty first of may", "en"),
        ("call 911 now", "call nine one one now", "en"),
        ("es sind 42 Zeilen", "es sind zweiundvierzig zeilen", "de"),
        ("there were 42 lines on each of the pages", "there were forty two lines on each of the pages", ""),
        ("[noise] good morning <unk>", "Good morning.", "en"),
        ("\u4f60\u597d\uff0c\u4e16\u754c", "\u4f60 \u597d \u4e16 \u754c", "zh"),
    ],
)
def test_the_way_of_writing_does_not_count(written, heard, language):
    assert agreement(written, heard, language) == 1


def test_another_number_counts():
    assert agreement("printed in 1920", "printed in fourteen fifty five", "en") < 0.8


def test_a_long_clip_cannot_hide_a_missing_stretch():
    start = "the quick brown fox jumps over the lazy dog " * 20
    end = "while seven wizards were quietly mixing potions in the back room"
    assert agreement(start, start + end, "en") == pytest.approx(1 - 54 / 64)


def test_nothing_written_agrees_only_with_nothing_heard():
    assert [agreement("", "", "en"), agreement("", "some words were said", "en")] == [1, pytest.approx(4 / 21)]
