"""Whether all the inputs of a run translate the same way round."""

import collections
import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence

from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.readers.text.base import Sides
from tpuprep.errors import TpuprepError

_COMPARED_WITH = 10  # Each file is held against this many others.
_LEAST_CHARACTERS = 30
_MARGIN = 0.06  # On news, English beside French or German gives 0.1 to 0.2, and files that agree less than 0.04.

Profile = dict[str, float]


def check_directions(files: Iterable[Sides]) -> list[str]:
    """Stops if two files have their languages in opposite order. Where the user has said so, it gives a warning."""
    files = list(files)
    by_languages = {sides.languages: sides.path for sides in files if sides.languages}
    for (source, target), path in by_languages.items():
        if source != target and (target, source) in by_languages:
            raise TpuprepError(
                f"{path} has its columns as {source}, {target} but {by_languages[target, source]} as "
                f"{target}, {source}. "
                f"Fix the direction with --source-column {source} --target-column {target}."
            )
    earlier: list[tuple[Sides, Profile, Profile]] = []
    if len(files) > 1:
        for sides in files:
            left, right = _profile(sides.sources), _profile(sides.targets)
            for other, other_left, other_right in earlier:
                nearer = (
                    _likeness(left, other_right) - _likeness(left, other_left),
                    _likeness(right, other_left) - _likeness(right, other_right),
                )
                scripts = [_script(texts) for texts in (sides.sources, sides.targets, other.targets, other.sources)]
                if min(nearer) > _MARGIN or (scripts[:2] == scripts[2:] and scripts[0] != scripts[1] and all(scripts)):
                    return _opposite(other, sides)
            earlier = [*earlier, (sides, left, right)][:_COMPARED_WITH]
    return []


def check_languages(files: Sequence[tuple[str, Sides]]) -> list[str]:
    """The same for files whose pairs the user has named, as in en-fr. It warns where their text says otherwise."""
    warnings, first = [], dict[str, tuple[str, Profile]]()
    for pair in dict(files):
        warnings += check_directions(sides for direction, sides in files if direction == pair)
    for pair, sides in files:
        names, profiles = pair.split("-"), (_profile(sides.sources), _profile(sides.targets))
        matches = [matching_codes(column, names) for column in sides.languages]
        if names[0] != names[1] and matches == [names[1:], names[:1]]:
            raise TpuprepError(
                f"--languages gives {pair} for {sides.path}, whose columns are {', '.join(sides.languages)}. "
                f"Pass --source-column {sides.languages[1]} --target-column {sides.languages[0]}, "
                "or turn the pair round."
            )
        for side, name in enumerate(names):
            path, known = first.setdefault(name, (sides.path, profiles[side]))
            if _likeness(profiles[1 - side], known) - _likeness(profiles[side], known) > _MARGIN:
                warnings.append(
                    f"The {name} of {path} is more like the other side of {sides.path} than like its {name}. "
                    "Check --languages: it gives the source's language first, for each --input in order."
                )
    return warnings


def _opposite(first: Sides, second: Sides) -> list[str]:
    shown = [f"{sides.path} starts {sides.sources[0][:40]!r}, {sides.targets[0][:40]!r}" for sides in (first, second)]
    cause = f"Two inputs seem to have their sides in opposite order: {shown[0]}, and {shown[1]}."
    if first.stated and second.stated:
        return [f"{cause} Unless both directions are meant, swap the sides of one."]
    raise TpuprepError(
        f"{cause} Swap the columns of one, or give each a header with the names source and target. "
        "If both directions are meant, pass --source-column 1 --target-column 2."
    )


def _profile(texts: Sequence[str]) -> Profile:
    """How much each run of up to three letters is used, as a vector of length 1. Very little text gives none."""
    words = "".join(c if c.isalpha() else " " for text in texts for c in f"{text[:200]} ").lower().split()
    if sum(map(len, words)) < _LEAST_CHARACTERS:
        return {}
    runs = collections.Counter(
        spaced[start : start + size]
        for spaced in (f" {word} " for word in words)
        for size, start in itertools.product((1, 2, 3), range(len(spaced) - 1))
    )
    del runs[" "]
    length = math.sqrt(runs.total())
    return {run: math.sqrt(count) / length for run, count in runs.items()}


def _script(texts: Sequence[str]) -> str:
    """The script that most letters are in, such as LATIN or CJK."""
    letters = collections.Counter(letter for text in texts[:50] for letter in text[:200] if letter.isalpha())
    scripts = collections.Counter[str]()
    for letter, count in letters.items():
        scripts[unicodedata.name(letter, "").partition(" ")[0]] += count
    return max(scripts, key=scripts.__getitem__, default="")


def _likeness(first: Profile, second: Profile) -> float:
    return sum(weight * second.get(run, 0) for run, weight in first.items())
