"""Texts in another script or language than the rest of their side."""

import collections
import functools
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.findings.base import Inspector, Kind, by_language, spaced
from beam_pipeline.jobs.findings.identifier import identifier
from beam_pipeline.readers.tables.languages import name_of
from beam_pipeline.rows.byte_columns import offsets_of
from beam_pipeline.rows.counts import Norms, within
from beam_pipeline.rows.findings import Finding, Found
from beam_pipeline.rows.table import Rows, flags

_ALPHABETS = (
    *("Latin", "Cyrillic", "Greek", "Armenian", "Georgian", "Arabic", "Hebrew", "Syriac", "Thaana", "Ethiopic"),
    *("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam", "Sinhala"),
    *("Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Mongolian", "Tifinagh", "Cherokee", "Hangul"),
)
# By the first word of a letter's name in Unicode. Japanese mixes three scripts, so they are one here.
_SCRIPTS = {name.upper(): name for name in _ALPHABETS} | dict.fromkeys(("CJK", "HIRAGANA", "KATAKANA"), "Han")
_LETTERS = {name: rf"\p{{{name}}}" for name in _ALPHABETS} | {"Han": r"\p{Han}\p{Hiragana}\p{Katakana}"}
_WORTH = {"Han": 4, "Hangul": 3}  # One of their characters says as much as several letters.
_LEAST_USUAL_SHARE = 0.2
_LEAST_FOREIGN_SHARE = 0.8
_LEAST_TEXTS = 5
_LEAST_BYTES, _MOST_CHARACTERS = 15, 400
_LEAST_MARGIN = 12  # By how much another language must be likelier, as a natural logarithm.
_IDENTIFIED_FOR_NORMS, _COUNTED_FOR_NORMS = 32, 256
_IDENTIFIED_AT_ONCE = 96
_CHINESE = ("zh", "wuu", "yue")  # In writing, the identifier takes these for each other.


class LanguageInspector(Inspector):
    """What is usual comes from a sample, and not from what the user has called the language."""

    kinds = {
        "other_script": Kind("Another script than the rest", 31),
        "other_language": Kind("Another language than the rest", 32),
    }

    def __init__(self, column: str) -> None:
        self._column, self.reads = column, [column]

    def tally(self, rows: Rows, norms: Norms) -> None:
        for group, _, texts in self._groups(rows):
            for text in _beginnings(spaced(texts, _IDENTIFIED_FOR_NORMS)):
                norms.scripts[group, _script(text)] += 1
            long = texts.filter(pc.greater_equal(pc.binary_length(texts), _LEAST_BYTES))
            norms.languages.update(
                (group, identifier().classify(text)[0]) for text in _beginnings(spaced(long, _IDENTIFIED_FOR_NORMS))
            )
            content = np.frombuffer(" ".join(_beginnings(spaced(texts, _COUNTED_FOR_NORMS))).encode(), np.uint8)
            pairs, counts = np.unique(content[:-1] + 256 * content[1:].astype(np.uint16), return_counts=True)
            norms.byte_pairs.update({(group, pair): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)})

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        for group, places, texts in self._groups(rows):
            scripts, languages = _usual(norms.scripts, group), _usual(norms.languages, group)
            found = dict(self._other_scripts(texts, scripts)) if scripts else {}
            if languages:
                found |= self._other_languages(texts, languages, _surprise(texts, norms, group), found)
            yield from ((int(places[row]), finding) for row, finding in found.items())

    def _groups(self, rows: Rows) -> Iterator[tuple[str, np.ndarray, pa.Array]]:
        for language, places, some in by_language(rows):
            yield f"{language} {self._column}", places, some[self._column].combine_chunks()

    def _other_scripts(self, texts: pa.Array, usual: list[str]) -> Iterator[Found]:
        foreign = f"[{''.join(letters for name, letters in _LETTERS.items() if name not in usual)}]"
        places = np.arange(len(texts))
        if "Latin" in usual:
            places = np.flatnonzero(~flags(pc.string_is_ascii(texts)))
        places = places[flags(pc.match_substring_regex(texts.take(places), foreign))]
        some = texts.take(places)
        others = _count(some, foreign)
        shares = others / (others + sum(_count(some, f"[{_LETTERS[name]}]") * _WORTH.get(name, 1) for name in usual))
        for row in np.flatnonzero(shares >= _LEAST_FOREIGN_SHARE).tolist():
            script, share = _script(some[row].as_py()), round(float(shares[row]), 2)
            detail = f"the {self._column} is in {script} script, and the rest in {' or '.join(usual)}"
            yield int(places[row]), Finding("other_script", share, detail, int(others[row]), {"script": script})

    def _other_languages(
        self, texts: pa.Array, usual: list[str], surprise: np.ndarray, known: Collection[int]
    ) -> dict[int, Finding]:
        """To identify every text would take many times as long as the run.

        So the most surprising go first, and the search ends with a batch that has next to nothing.
        """
        order = np.flatnonzero(np.diff(offsets_of(texts)) >= _LEAST_BYTES)
        order = np.setdiff1d(order, list(known), assume_unique=True)
        order, found = order[np.argsort(-surprise[order], kind="stable")], dict[int, Finding]()
        rest = " or ".join(map(name_of, usual))
        alike = {*usual, *(_CHINESE if set(usual) & set(_CHINESE) else ())}
        for first in range(0, len(order), _IDENTIFIED_AT_ONCE):
            some, before = order[first : first + _IDENTIFIED_AT_ONCE], len(found)
            for row, text in zip(some.tolist(), _beginnings(texts.take(some)), strict=True):
                if identifier().classify(text)[0] in alike:
                    continue
                (language, best), *others = identifier().rank(text)
                if (margin := best - next(score for name, score in others if name in usual)) > _LEAST_MARGIN:
                    detail = f"the {self._column} seems to be {name_of(language)}, and the rest {rest}"
                    found[row] = Finding("other_language", round(margin, 1), detail, margin, {"language": language})
            if len(found) - before < 2:
                break
        return found


def _usual(counts: Counter[tuple[str, str]], group: str) -> list[str]:
    """The values that are common. There are none if those together are not most of the sample."""
    found = within(counts, group)
    total = sum(found.values())
    usual = [name for name, count in found.items() if name and count > _LEAST_USUAL_SHARE * total]
    return usual if total >= _LEAST_TEXTS and 2 * sum(found[name] for name in usual) > total else []


def _beginnings(texts: pa.Array) -> list[str]:
    return pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS).to_pylist()


def _script(text: str) -> str:
    found = collections.Counter(filter(None, map(_script_of_letter, text)))
    return max(found, key=lambda name: found[name] * _WORTH.get(name, 1), default="")


@functools.cache
def _script_of_letter(letter: str) -> str | None:
    words = unicodedata.name(letter, "").removeprefix("FULLWIDTH ").removeprefix("HALFWIDTH ")
    return _SCRIPTS.get(words.partition(" ")[0])


def _count(texts: pa.Array, letter: str) -> np.ndarray:
    without = pc.replace_substring_regex(texts, f"{letter}+", "")
    return pc.utf8_length(texts).to_numpy() - pc.utf8_length(without).to_numpy()


def _surprise(texts: pa.Array, norms: Norms, group: str) -> np.ndarray:
    """How rare each text's pairs of bytes are in its side, in standard deviations times some constant."""
    known, counts = within(norms.byte_pairs, group), np.full(1 << 16, 0.2, np.float32)
    counts[list(known)] += list(known.values())
    rarity = -np.log(counts)
    rarity -= np.average(rarity[list(known)], weights=list(known.values()))
    # Names and numbers are rare in any language, so only small letters, spaces and what is not ASCII count.
    is_telling = np.array([byte >= 0x80 or chr(byte).islower() or byte == ord(" ") for byte in range(256)])
    is_telling |= counts.reshape(256, 256).sum(0) > 0.02 * counts.sum()  # As in a corpus that is all capitals.
    rarity *= np.outer(is_telling, is_telling).ravel()
    starts = offsets_of(texts) // 2
    pairs = np.frombuffer(texts.buffers()[2], "<u2", starts[-1] - starts[0], 2 * starts[0])
    sums = np.add.reduceat(np.append(rarity.take(pairs), np.float32(0)), starts[:-1] - starts[0])
    return sums / np.sqrt(np.diff(starts) + 1)
