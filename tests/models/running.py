"""Running the command, and small corpora for it."""

import csv
import subprocess
import sys
from pathlib import Path

import tpuprep

REPOSITORY = Path(__file__).parent.parent.parent


def run(*words, status=0, **options):
    """What a program of this environment prints."""
    words = [str(word) for word in (Path(sys.executable).with_name(words[0]), *words[1:])]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout[-5000:]
    return done.stdout


def prepare(output, *words):
    run("tpuprep", *words, "--output", output)
    return tpuprep.load(output)


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def utterances(corpora):
    """LibriSpeech's paths and transcripts, from the smallest file up."""
    lines = (
        (path, line) for path in corpora.glob("LibriSpeech/**/*.trans.txt") for line in path.read_text().splitlines()
    )
    found = [(path.with_name(f"{line.split()[0]}.flac"), line.split(maxsplit=1)[1]) for path, line in lines]
    return sorted((item for item in found if item[0].exists()), key=lambda item: (item[0].stat().st_size, item))


def news(corpora, language="fra"):
    names = ("src.eng", f"ref.{language}")
    sides = ((corpora / f"ntrex/newstest2019-{name}.txt").read_text().splitlines() for name in names)
    return list(zip(*sides, strict=True))
