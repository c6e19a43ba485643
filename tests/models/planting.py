"""Real corpora in which a tenth of the labels are made wrong, and what `score` then finds."""

import collections
import random

import tpuprep

TRUE = "true"


def wrong_transcripts(utterances, kinds, seed=0):
    """Rows of a number, a path, a text and what was done to it. The `kinds` take turns."""
    rows = [[number, path, text, TRUE] for number, (path, text) in enumerate(utterances)]
    draws = random.Random(seed)
    for turn, number in enumerate(draws.sample(range(len(rows)), round(len(rows) / 10))):
        words, kind = rows[number][2].split(), kinds[turn % len(kinds)]
        other = draws.choice([text for _, text in utterances if text != rows[number][2]])
        texts = {
            "swapped": other,
            "last third missing": " ".join(words[: len(words) * 2 // 3]),
            "extra words": " ".join([*words[: len(words) // 2], *other.split()[:8], *words[len(words) // 2 :]]),
            "other language": "Der Zug nach Hamburg f\u00e4hrt heute ausnahmsweise von einem anderen Gleis ab.",
        }
        rows[number][2:] = texts[kind], kind
    return rows


def wrong_pairs(pairs, kinds, seed=0):
    """Rows of a number, a source, a target and what was done to it. A neighbour with the same meaning is no fault."""
    rows = [[number, *pair, TRUE] for number, pair in enumerate(pairs)]
    differing = [n for n in range(len(pairs) - 1) if not set(pairs[n]) & set(pairs[n + 1])]
    draws = random.Random(seed)
    for turn, number in enumerate(draws.sample(differing, len(rows) // 10)):
        kind = kinds[turn % len(kinds)]
        far = (number + draws.randrange(len(rows) // 4, len(rows) * 3 // 4)) % len(rows)
        rows[number][2:] = pairs[{"unrelated": far, "next line": number + 1}[kind]][1], kind
    return rows


def by_row(directory, column):
    """A column of the catalog, by the numbers of the rows in the table that the dataset was made from."""
    rows = tpuprep.load(directory).table().select(["location", column]).to_pylist()
    return {int(row["location"].rpartition(":")[2]) - 2: row[column] for row in rows}


def flagged(directory):
    wrong = {"wrong_transcript", "wrong_translation"}
    return {number for number, kinds in by_row(directory, "findings").items() if wrong & set(kinds or ())}


def found(rows, directory):
    """For each kind of row: how many are flagged, and how many there are."""
    numbers = flagged(directory)
    caught = collections.Counter(row[-1] for row in rows if row[0] in numbers)
    return {kind: (caught[kind], count) for kind, count in collections.Counter(row[-1] for row in rows).items()}
