"""A small synthetic corpus for each job."""

import numpy as np

from tests.helpers import tone, write

WORDS = "the cat dog sees likes a red small bird eats".split()  # noqa: SIM905
PITCHES = {"high": 3000, "low": 300, "mid": 1200}


def sentence(number):
    random = np.random.default_rng(number)
    return " ".join(random.choice(WORDS, random.integers(1, 9)))


def voice(number, seconds, hz=500):
    clip = tone(seconds, hz + 7 * number)
    return clip * np.hanning(len(clip)) + np.random.default_rng(number).normal(0, 0.02, len(clip))


def arguments(job, folder, count=40):
    """Writes the job's corpus, unless it is there, and gives the flags that read it."""
    make, flags = {
        "keywords": (_keywords, ["--input", folder]),
        "translation": (_translation, ["--input", folder / "train.tsv", "--input", f"test={folder}/test.tsv"]),
        "asr": (_asr, ["--input", folder]),
        "speech-pairs": (_pairs, ["--input", folder / "from", "--target", folder / "to"]),
        "audio": (_audio, ["--input", folder]),
        "arrays": (_arrays, ["--input", folder / "arrays.npz", "--holdout", "test=0.25", "--one-hot-of", "y=3"]),
    }[job]
    if not folder.exists():
        make(folder, count)
    return flags


def _split(number):
    return "test" if number % 4 == 3 else "train"


def _keywords(folder, count):
    for number in range(count):
        label = list(PITCHES)[number % 3]
        clip = voice(number, 1 if number % 5 else 0.4, PITCHES[label])
        write(folder / _split(number) / label / f"s{number // 2}_nohash_{number}.wav", clip)


def _translation(folder, count):
    for split, numbers in (("train", range(5 * count)), ("test", range(1000, 1000 + count // 2 + 1))):
        write(folder / f"{split}.tsv", "".join(f"{sentence(n)}\t{sentence(n).upper()} É{n % 7}\n" for n in numbers))


def _asr(folder, count):
    tables = {"train": "path,text\n", "test": "path,text\n"}
    for number in range(count):
        write(folder / f"clips/{number}.flac", voice(number, 0.6 + number % 8 / 8))
        tables[_split(number)] += f"clips/{number}.flac,{sentence(number)[:20].strip()}\n"
    for split, table in tables.items():
        write(folder / f"{split}.csv", table)


def _audio(folder, count):
    for number in range(count):
        write(folder / _split(number) / f"{number}.wav", voice(number, 0.3 + number % 3 / 10))


def _pairs(folder, count):
    for number in range(count):
        write(folder / f"from/{_split(number)}/{number}.wav", voice(number, 0.3 + number % 3 / 10))
        write(folder / f"to/{_split(number)}/{number}.flac", voice(number, 0.2 + number % 4 / 10, 900))


def _arrays(folder, count):
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    np.savez(
        folder / "arrays.npz",
        x=random.normal(size=(count, 5, 2)),
        y=np.arange(count) % 3,
        m=random.random((count, 5)) > 0.5,
    )


def clips_table(folder, rows, header="path,text"):
    """Each row is its seconds, and then its cells."""
    for number, (seconds, *_) in enumerate(rows):
        write(folder / f"{number}.wav", tone(seconds, 200 + 50 * number) / 300 ** (number % 2), subtype="FLOAT")
    lines = [",".join([f"{number}.wav", *cells]) for number, (_, *cells) in enumerate(rows)]
    return write(folder / "rows.csv", "\n".join([header, *lines]))
