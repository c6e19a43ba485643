"""Subtitles as tools write them: which words, at which times, and from which sound."""

import pytest

from beam_pipeline import AsrSettings
from beam_pipeline.readers.audio.captions import spoken_cues
from tests import stand_ins
from tests.helpers import by_id, checked, opened, prepare, tables_of, tone, write
from tests.media import heard, scale, video

FORMATS = pytest.mark.parametrize("suffix", ["srt", "vtt"])


def captions(suffix, cues):
    """A cue is a start, an end and a text, or else its lines as they stand."""

    def clock(seconds):
        return f"00:00:{seconds:06.3f}".replace(".", "," if suffix == "srt" else ".")

    blocks = [cue if isinstance(cue, str) else f"{clock(cue[0])} --> {clock(cue[1])}\n{cue[2]}" for cue in cues]
    if suffix == "srt":
        return "".join(f"{number}\n{block}\n\n" for number, block in enumerate(blocks, 1))
    return "WEBVTT\n\n" + "\n\n".join(blocks)


def said(suffix, cues):
    found = spoken_cues(captions(suffix, cues).split("\n"), suffix == "vtt")
    return ["malformed" if cue.problem else (cue.start, cue.end, cue.text) for cue in found]


def in_turn(*texts):
    return [(second, second + 1, text) for second, text in enumerate(texts)]


REPEATED = {
    "two lines roll": (in_turn("a cat", "a cat\nsat on", "sat on\nthe mat"), in_turn("a cat", "sat on", "the mat")),
    "three lines roll": (in_turn("a", "a\nb", "a\nb\nc", "b\nc\nd"), in_turn("a", "b", "c", "d")),
    "a rolling line is said twice": (
        in_turn("go", "go\nnow", "now\nnow", "now\nstop"),
        in_turn("go", "now", "now", "stop"),
    ),
    "YouTube": (
        [
            (0, 1.99, " \na<00:00:01.000><c> cat</c>"),
            (1.99, 2, "a cat\n "),
            (2, 3.99, "a cat\nsat"),
            (3.99, 4, "sat\n "),
        ]
        + [(4, 4.01, " \n "), (9, 10, " \nsat")],
        [(0, 1.99, "a cat"), (2, 3.99, "sat"), (9, 10, "sat")],
    ),
    "a word is underlined": (
        in_turn("<u>a</u> cat", "a cat", "a <u>cat</u>", "<u>a</u> cat", "a <u>cat</u>", "<u>Yes</u>"),
        [(0, 3, "a cat"), (3, 5, "a cat"), (5, 6, "Yes")],
    ),
    "colour spreads over the words": (
        in_turn('<font color="red">a</font> red cat', '<font color="red">a red</font> cat', "<font>a red cat</font>"),
        [(0, 3, "a red cat")],
    ),
    "highlights with pauses": ([(0, 1, "<b>a</b> cat"), (2, 3, "a <b>cat</b>")], [(0, 3, "a cat")]),
    "highlights whose tags are lost": (
        [(0, 0.2, "the red cat sat down"), (0.2, 0.5, "the red cat sat down"), (0.5, 1.5, "the red cat sat down")],
        [(0, 1.5, "the red cat sat down")],
    ),
    "lines grow": (in_turn("a", "a red", "a red cat", "it", "it sat"), [(0, 3, "a red cat"), (3, 5, "it sat")]),
    "lines grow and roll": (
        in_turn("a", "a cat", "a cat\nsat", "a cat\nsat on", "sat on\nit"),
        [(0, 2, "a cat"), (2, 4, "sat on"), (4, 5, "it")],
    ),
    "Chinese grows": (in_turn("山", "山に", "山に登る"), [(0, 3, "山に登る")]),
    "words slide": (in_turn("a red cat", "red cat sat", "cat sat down"), in_turn("a red cat", "sat", "down")),
    "a cue is there twice": ([(0, 1, "a cat"), (0, 1, "a cat"), (1, 2, "sat")], in_turn("a cat", "sat")),
    "lines linger": ([(0, 2, "a"), (1, 3, "b"), (2, 4, "c"), (3, 4, "d")], in_turn("a", "b", "c", "d")),
}


@FORMATS
@pytest.mark.parametrize("case", REPEATED)
def test_each_word_is_given_once_with_its_own_time(case, suffix):
    assert said(suffix, REPEATED[case][0]) == REPEATED[case][1]


@FORMATS
@pytest.mark.parametrize(
    "cues",
    [
        in_turn("No.", "No.", "No."),
        in_turn("Wait", "Wait for me.", "Why?", "I am slow.", "So?"),
        in_turn("It is late.", "Go home.", "Go home. Now.", "I will.", "Good."),
        [(0, 3, "We were there"), (2, 5, "No you were not"), (4, 9, "We were")],
        in_turn("10:30 - 11:00", "1:23.45 is the record", "42", "-5 degrees"),
        in_turn("Remember: it is late.", "Step one: go.", "We left.", "At 10:30 we slept.", "The end."),
    ],
)
def test_what_is_really_said_stays(cues, suffix):
    assert said(suffix, cues) == cues


@FORMATS
@pytest.mark.parametrize(
    ("written", "text"),
    [
        *((f"{label}a cat", "a cat") for label in ("[SPEAKER_00]: ", "SPEAKER_01: ", "[Speaker 2] ", "(Ann): ", ">> ")),
        *(
            (f"{label}a cat", "a cat")
            for label in ("JOHN: ", "DR. NO (V.O.): ", "&gt;&gt; ANN: ", "- ANN: ", "<v Ann>")
        ),
        (">> ANN: A CAT", "A CAT"),
        ("- Who?\n- A cat.", "- Who? - A cat."),
        ("<ruby>山<rp>(</rp><rt>やま</rt><rp>)</rp></ruby>に<ruby>登<rt>のぼ</ruby>る", "山に登る"),
        ("\u202b&lrm;שלום\u202c\u200f", "שלום"),
        (r"{\an8}a\Ncat<br>sat", "a cat sat"),
    ],
)
def test_labels_readings_and_marks_are_no_part_of_the_text(written, text, suffix):
    assert said(suffix, in_turn(written)) == in_turn(text)


@FORMATS
@pytest.mark.parametrize("names", [("Ann Lee", "Bo", "Ann Lee"), ("田中", "田中", "山田")])
def test_names_go_where_a_file_is_full_of_them(names, suffix):
    assert said(suffix, in_turn(*(f"{name}: no {n}" for n, name in enumerate(names)))) == in_turn(
        "no 0", "no 1", "no 2"
    )


@FORMATS
@pytest.mark.parametrize(
    "broken",
    [
        "00:00:01.000 \u2013> 00:00:02.000\nlost",
        "00:00:01.000 00:00:02.000\nlost",
        "00:00:01.000\nlost",
        "00:00:0x.000 --> 00:00:02.000\nlost",
        " --> 00:00:02.000\nlost",
        f"{'9' * 20}:00:01.000 --> soon\nlost",
        "lost",
    ],
)
def test_a_malformed_cue_stands_by_itself(broken, suffix):
    assert said(suffix, [(0, 1, "a cat"), broken, (2, 3, "sat")]) == [(0, 1, "a cat"), "malformed", (2, 3, "sat")]


def test_the_words_of_a_malformed_cue_do_not_roll_into_the_next():
    cues = [(0, 1, "a"), (1, 2, "a\nb"), "00:00:02.000 -> 00:00:03.000\nb\nc", (3, 4, "c\nd")]
    assert said("vtt", cues) == [(0, 1, "a"), (1, 2, "b"), "malformed", (3, 4, "d")]


def test_notes_and_names_of_cues_are_no_text():
    cues = ["NOTE by me", "STYLE\n::cue { color: red }", "intro\n00:00.000 --> 00:01.000 line:0\na cat", "NOTE\nmore"]
    assert said("vtt", [*cues, "two\n00:01.000 --> 00:02.000\n\nsat"]) == in_turn("a cat", "sat")


def windows_of(path, **options):
    model = stand_ins.whisper(path.parent / "model")
    job, readers = opened(AsrSettings(input=path, model=model, language="en", timestamps=True, **options))
    (rows,) = tables_of(job, readers)
    return [row["transcript"] for row in checked(job, rows).to_pylist() if not row["reason"]]


def test_repeats_end_no_window_and_a_malformed_cue_does(tmp_path):
    write(tmp_path / "in/talk.wav", scale(9))
    cues = [*REPEATED["YouTube"][0][:4], "00:00:04.000 -> 00:00:05.000\nsat\non", (5, 6, "on\nthe mat")]
    write(tmp_path / "in/talk.vtt", captions("vtt", cues))
    assert windows_of(tmp_path / "in") == ["a cat\nsat", "the mat"]


def test_no_window_spans_a_line_of_a_manifest_that_names_nothing(tmp_path):
    write(tmp_path / "a.wav", scale(4))
    rows = [f'{{"audio": "a.wav", "start": {n}, "end": {n + 1}, "text": "cat {n}"}}' for n in range(4)]
    write(tmp_path / "a.jsonl", "\n".join([*rows[:2], rows[2][:-1], rows[3]]))
    assert windows_of(tmp_path / "a.jsonl") == ["cat 0\ncat 1", "cat 3"]


def test_cues_follow_the_picture(tmp_path):
    write(tmp_path / "tour.mkv", video("matroska", [{2: scale(5)}]))
    write(tmp_path / "tour.srt", captions("srt", [(2, 3, "a"), (4, 5, "b")]))
    assert heard(AsrSettings(input=tmp_path)) == [("a", 500), ("b", 1500)]


@pytest.mark.parametrize(
    ("name", "languages", "defaults", "track", "found"),
    [
        ("tour.en.srt", ["ger", "eng"], [1], None, ("a", 500)),
        ("tour.de-DE.srt", ["ger", "eng"], [2], None, ("a", 3000)),
        ("tour.srt", ["ger", "eng"], [2], None, ("a", 500)),
        ("tour.en.srt", ["und", "und"], [2], None, ("a", 500)),
        ("tour.en.srt", ["eng", "eng"], [2], None, ("a", 500)),
        ("tour.en.srt", ["ger", "eng"], [2], 1, ("a", 3000)),
        ("tour.srt", ["ger", "eng"], [1, 2], None, "several_tracks"),
        ("tour.fr.srt", ["ger", "eng"], [2], None, "several_tracks"),
    ],
)
def test_the_track_is_the_users_or_that_of_the_language_or_the_default(
    name, languages, defaults, track, found, tmp_path
):
    write(tmp_path / "tour.mkv", video("matroska", [{0: tone(2, 3000)}, {0: tone(2, 500)}], languages, defaults))
    write(tmp_path / name, captions("srt", in_turn("a")))
    assert heard(AsrSettings(input=tmp_path, track=track)) == [found]


def test_the_track_holds_in_a_run_and_at_serving_time(tmp_path):
    film = write(tmp_path / "in/a.mkv", video("matroska", [{0: tone(1, 3000)}, {0: tone(1, 500)}], ["ger", "eng"], [1]))
    write(tmp_path / "in/a.txt", "a")
    data = prepare("asr", tmp_path / "out", "--input", tmp_path / "in", "--track", 2, "--features", "stft")
    assert by_id(data.path)["a.mkv"]["spectrogram"][50].argmax() == 8
    assert data.transform_files(film)["spectrogram"][0, 50].numpy().argmax() == 8
