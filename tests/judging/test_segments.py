"""Alignment, with a recogniser's letters made up: a word takes 0.3 s, and a "." in what is heard is a pause."""

import itertools
import random

import numpy as np
import pytest

from beam_pipeline.models import segments
from beam_pipeline.models.hearing import Heard, Sound
from beam_pipeline.models.recordings import Line, Recording
from beam_pipeline.models.segments import KEPT, LOW_SCORE, NO_TEXT, NOT_SPOKEN, Limits, Stretch
from tpuprep.audio import BadAudio

FIRST, SECOND = "The river was high that spring.", "Nobody in the village could sleep, or work!"
THIRD = "At last the water went down again."


def spoken(*sentences):
    return " . ".join("".join(c for c in text.upper() if c.isalpha() or c == " ") for text in sentences)


def stretches_of(text, heard, most=20):
    sounds, now = [], 1.0
    for word in heard.split():
        sounds += [] if word == "." else [Sound(word, now, now + 0.25), Sound(" ", now + 0.25, now + 0.3)]
        now += 0.8 if word == "." else 0.3
    lines = [Line(line, f"talk.txt:{number}") for number, line in enumerate(text.split("\n"), 1)]
    recording = Recording(None, None, None, "en", {}, "", lines)
    found = segments.Alignment(recording, sounds, now + 1).stretches(Limits(1, most))
    return list(segments.with_silences(found, now + 1))


def texts(stretches, fate=KEPT):
    return [stretch.text for stretch in stretches if stretch.fate == fate]


def test_sentences_keep_their_text_as_it_was_written():
    found = stretches_of(f"{FIRST} {SECOND}\n{THIRD}", spoken(FIRST, SECOND, THIRD))
    assert texts(found) == [FIRST, SECOND, THIRD]
    assert [stretch[:2] for stretch in found if stretch.fate == KEPT] == [(0.75, 3.0), (3.35, 6.2), (6.55, 9.1)]


def test_headings_and_the_names_of_speakers_are_left_out_with_their_lines():
    found = stretches_of(f"CHAPTER SEVEN\nANNA: {FIRST}\nBORIS: {SECOND}", spoken(FIRST, SECOND))
    assert texts(found) == [FIRST, SECOND]
    unread = [(stretch.text, stretch.location) for stretch in found if stretch.fate == NOT_SPOKEN]
    assert unread == [("CHAPTER SEVEN ANNA:", "talk.txt:1"), ("BORIS:", "talk.txt:3")]


def test_speech_with_no_text_is_left_out_with_its_times():
    found = stretches_of(f"{FIRST} {THIRD}", spoken(FIRST, SECOND, THIRD))
    assert texts(found) == [FIRST, THIRD]
    assert [stretch[:2] for stretch in found if stretch.fate == NO_TEXT] == [(3.35, 6.2)]


def test_unread_text_is_not_laid_over_speech_that_has_none():
    found = stretches_of(f"{FIRST} Nobody expects the price of oil to fall soon. {THIRD}", spoken(FIRST, SECOND, THIRD))
    assert texts(found) == [FIRST, THIRD]


@pytest.mark.parametrize(
    "written, heard",
    [
        ("It was printed about 1455, they say.", "IT WAS PRINTED ABOUT FOURTEEN FIFTY FIVE THEY SAY"),
        ("Then we saw Dr. Smith at the door.", "THEN WE SAW DOCTOR SMITH AT THE DOOR"),
        ("It costs about 5% more than before.", "IT COSTS ABOUT FIVE PERCENT MORE THAN BEFORE"),
        ("He went to Worcester by the night train.", "HE WENT TO WOOSTER BY THE KNIGHT TRAIN"),
        ("\u201cNot now\u201d\u2014she said \u2014 and went away.", "NOT NOW SHE SAID AND WENT AWAY"),
    ],
)
def test_numerals_abbreviations_and_misheard_words_stay_in_their_sentence(written, heard):
    assert texts(stretches_of(f"{FIRST} {written} {THIRD}", spoken(FIRST, heard, THIRD))) == [FIRST, written, THIRD]


def test_the_text_of_another_recording_is_named():
    with pytest.raises(BadAudio, match="only 0 of the 14 words of talk.txt are spoken in it"):
        stretches_of(f"{FIRST} {SECOND}", spoken(THIRD, "and then the mill could turn"))


@pytest.mark.parametrize("seed", range(20))
def test_every_second_and_every_word_is_accounted_for_once(seed):
    draws = random.Random(seed)
    words = ["".join(draws.choices("abcdefghij", k=draws.randint(1, 7))) for _ in range(300)]
    sentences = [" ".join(draws.choices(words, k=draws.randint(1, 40))) + "." for _ in range(40)]
    written, said = ([text for text in sentences if draws.random() > 0.15] for _ in range(2))
    heard = [word if word == "." or draws.random() > 0.03 else draws.choice(words) for word in spoken(*said).split()]
    found = stretches_of("\n".join(written), " ".join(heard), most=6)
    assert " ".join(stretch.text for stretch in found if stretch.text) == " ".join(written)
    timed = [stretch for stretch in found if stretch.fate != NOT_SPOKEN]
    assert [0, *(before.end for before in timed[:-1])] == [stretch.start for stretch in timed]
    assert all(1 <= round(s.end - s.start, 3) <= 6 for s in found if s.fate == KEPT)


def test_speech_is_cut_at_its_longest_pauses():
    pauses = [0.2, 0.6, 0.2, 0.2, 3.0, 0.2]
    starts = list(itertools.accumulate((4 + pause for pause in pauses), initial=1.0))
    found = segments.of_voice([(start, start + 4) for start in starts], np.ones(2000), 40, Limits(1, 14))
    assert [stretch[:2] for stretch in found] == [(0.75, 9.45), (9.55, 22.45), (24.95, 33.65)]


@pytest.mark.parametrize(
    "heard, why",
    [
        (Heard("It was a fine day, and we went out.", "en", -0.2), ""),
        (Heard("No, no, no.", "en", -0.2), ""),
        (Heard("[Music]", "en", -0.2), "the model hears no words"),
        (Heard("and so on " * 12, "en", -0.1), "its words repeat"),
        (Heard("Well, " + "I think so. " * 6, "en", -0.1), "its words repeat"),
        (Heard("我不知道" * 15, "zh", -0.1), "its words repeat"),
        (Heard("I know, you know, I know that you know, " * 2 + "you know that I know", "en", -0.1), ""),
        (
            Heard("I know, you know, I know that you know, " * 2 + "you know I know. " * 2, "en", -0.1),
            "its words repeat",
        ),
        (Heard("knit two, make one, knit one, make one, knit two, knit one, make one", "en", -0.1), ""),
        (Heard("Thanks for watching!", "en", -0.3), "it is a phrase that the model makes up"),
        (Heard("It was a fine day.", "en", -1.3), "the model is unsure of its words"),
    ],
)
def test_repetition_and_invention_are_left_out(heard, why):
    segment = segments.with_transcript(Stretch(0, 5, KEPT), heard)
    assert (segment.fate, segment.detail) == (LOW_SCORE if why else KEPT, why)
