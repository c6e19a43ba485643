"""Runs the `sh` and `python` blocks of the manual, in order, on stand-ins for the corpora that they name."""

import os
import re
import runpy
import shlex
import shutil

import pytest

from launch.arguments import parse
from tests import samples
from tests.helpers import REPOSITORY, command, tone, write

# Later pages use the datasets that the jobs' pages make.
JOBS = [REPOSITORY / f"docs/{name}.md" for name in ("keywords", "translation", "asr", "speech-pairs", "arrays")]
PAGES = [REPOSITORY / "README.md", *JOBS, *sorted(set(REPOSITORY.glob("docs/*.md")) - set(JOBS))]


def lay_out_corpora(folder):
    for job, name in (
        ("keywords", "clips"),
        ("translation", "text"),
        ("asr", "speech"),
        ("speech-pairs", "pairs"),
        ("arrays", "numbers"),
    ):
        samples.arguments(job, folder / name)
    write(folder / "clips/_background_noise_/hum.wav", tone(8))
    for number in range(20):
        write(folder / f"digits/{number % 2}_speaker{number}_0.wav", tone(0.1))
    for side, name in enumerate(("train.en", "train.de")):
        write(
            folder / name,
            "".join(line.split("\t")[side] + "\n" for line in (folder / "text/train.tsv").read_text().splitlines()),
        )
    shutil.copy(folder / "text/test.tsv", folder)
    shutil.copy(folder / "numbers/arrays.npz", folder)
    samples.arguments("keywords", folder / "commands", 100)
    os.rename(folder / "commands/test", folder / "commands/validation")
    shutil.make_archive(folder / "speech_commands_v0.02", "gztar", folder / "commands")


def test_the_commands_and_snippets_run(tmp_path, monkeypatch):
    lay_out_corpora(tmp_path)
    monkeypatch.chdir(tmp_path)
    ran = 0
    for page in PAGES:
        names = {}
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
            ran += 1
            if language == "python":
                exec(compile(block, page.name, "exec"), names)
                continue
            for program, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
                assert program == "tpuprep"
                if "gs://" in block:
                    assert parse(words).beam_args
                else:
                    status, printed = command(*words)
                    assert status == 0, printed
    assert ran > 20


def test_the_option_reference_is_current():
    assert (
        runpy.run_path(str(REPOSITORY / "docs/make_options.py"))["page"]()
        == (REPOSITORY / "docs/options.md").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http|#)([^)#]+)", text))
    assert all(
        (REPOSITORY / path).exists() for path in re.findall(r"`((?:tests|examples|beam_pipeline)/[\w/]+\.\w+)`", text)
    )
