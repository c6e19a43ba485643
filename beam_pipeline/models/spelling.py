"""Comparing what is written with what is heard, whatever their case, punctuation, accents, spacing or numerals."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein
from unicode_rbnf import FormatPurpose, RbnfEngine

from beam_pipeline.jobs.findings.identifier import identifier
from beam_pipeline.readers.tables.languages import matching_codes

_TAG = re.compile(r"\[[^\[\]]{1,30}\]|\{[^{}]{1,30}\}|<[^<>\s]{1,30}>")
_NUMERAL = re.compile(r"(\d{1,3}(?:[,.\u00a0\u202f]\d{3})+(?!\d)|\d+)((?:st|nd|rd|th)\b)?", re.I)
_LONGEST_NUMBER = 12
_STRETCH = 60  # Letters, which take about five seconds.
_BENEFIT_OF_DOUBT = 4  # Letters that count as right in every clip, since one wrong word says little.


def letters_of(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(c for c in decomposed if unicodedata.category(c)[0] in "LMN" and not unicodedata.combining(c))


def comparable(written: str, heard: str, language: str) -> tuple[str, str]:
    """The letters of both. A numeral is read out in the way that is most like the other text."""
    written, heard = (_TAG.sub(" ", text) for text in (written, heard))
    return _read_out(written, letters_of(heard), language), _read_out(heard, letters_of(written), language)


def agreement(written: str, heard: str, language: str) -> float:
    """From 0 to 1: the share of letters that agree in the worst stretch, so that a long clip cannot hide one."""
    steps = Levenshtein.opcodes(*comparable(written, heard, language))
    sizes = [max(step.src_end - step.src_start, step.dest_end - step.dest_start) for step in steps]
    errors = np.cumsum([0, *np.repeat([step.tag != "equal" for step in steps], sizes)])
    width = min(len(errors) - 1, _STRETCH)
    return 1 - float((errors[width:] - errors[: len(errors) - width]).max()) / (width + _BENEFIT_OF_DOUBT)


def language_of(text: str) -> str:
    return identifier().classify(text[:2000])[0]


def _read_out(text: str, other: str, language: str) -> str:
    def best_reading(numeral: re.Match[str]) -> str:
        readings = map(
            letters_of, [numeral[0], *_readings(re.sub(r"\D", "", numeral[1]), language or language_of(text))]
        )
        return max(readings, key=lambda reading: (fuzz.partial_ratio(reading, other), reading.isalpha()))

    return letters_of(_NUMERAL.sub(lambda n: n[0] if letters_of(n[0]) in other else best_reading(n), text))


def _readings(digits: str, language: str) -> Iterator[str]:
    """As a number, a year and an ordinal, and digit by digit."""
    if (engine := _engine(language)) is None:
        return
    if len(digits) <= _LONGEST_NUMBER:
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.YEAR, FormatPurpose.ORDINAL):
            with contextlib.suppress(Exception):  # Not every language has rules for each, and it raises many kinds.
                yield engine.format_number(int(digits), purpose).text
    with contextlib.suppress(Exception):
        yield " ".join(engine.format_number(int(digit)).text for digit in digits)


@functools.cache
def _engine(language: str) -> RbnfEngine | None:
    codes = matching_codes(re.split("[-_]", language)[0], RbnfEngine.get_supported_languages(), written=False)
    return RbnfEngine.for_language(min(codes, key=len)) if codes else None
