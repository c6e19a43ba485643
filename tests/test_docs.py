"""Runs the `sh` and `python` blocks of the manual, in order, on stand-ins for the corpora that they name.

A block that starts with a file's name, in a comment, is written to that file. One that starts with "With PyTorch" is
left to `make test-models`.
"""

import os
import re
import runpy
import shlex
import shutil
import tomllib

import pytest

from beam_pipeline import settings
from launch.arguments import parse
from tests import samples, stand_ins
from tests.helpers import REPOSITORY, command, tone, write

# Later pages use the datasets that the jobs' pages make.
JOBS = [REPOSITORY / f"docs/{name}.md" for name in settings.JOBS]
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
    write(folder / "clip.wav", tone(0.5))
    write(folder / "clips/_background_noise_/hum.wav", tone(8))
    for number in range(20):
        write(folder / f"digits/{number % 2}_speaker{number}_0.wav", tone(0.1))
    for side, name in enumerate(("train.en", "train.de")):
        write(
            folder / name,
            "".join(line.split("\t")[side] + "\n" for line in (folder / "text/train.tsv").read_text().splitlines()),
        )
    calls = ["Hello [noise] there,ann,3,north", "good morning,bob,0,south", "Good evening,cy,1,north"]
    write(
        folder / "calls/calls.csv",
        "path,text,speaker,votes,accent\n" + "".join(map("{}.wav,{}\n".format, "012", calls)),
    )
    for number in range(3):
        write(folder / f"calls/{number}.wav", tone(0.5) / (number + 1))
    for name, text in {"a": "yes", "b": "no"}.items():
        write(folder / f"labelled/{name}.wav", tone(0.5))
        write(folder / f"labelled/{name}.lab", text)
    shutil.copytree(folder / "speech", folder / "LibriSpeech")
    stand_ins.whisper(folder / "openai/whisper-small")  # A folder wins over a name on the hub.
    stand_ins.t5(folder / "google-t5/t5-small", (folder / "text/train.tsv").read_text().splitlines())
    stand_ins.qwen(folder / "HuggingFaceTB/SmolLM2-135M-Instruct")
    write(folder / "calls/tags.csv", "path,labels\n0.wav,dog;rain\n1.wav,rain\n")
    shutil.copy(folder / "text/test.tsv", folder)
    shutil.copy(folder / "text/train.tsv", folder / "en-fr.tsv")
    write(folder / "en-de.tsv", (folder / "text/train.tsv").read_text().title())
    write(folder / "more.tsv", "the red cat sleeps\tTHE RED CAT SLEEPS\n")
    shutil.copy(folder / "numbers/arrays.npz", folder)
    samples.arguments("keywords", folder / "commands", 100)
    os.rename(folder / "commands/test", folder / "commands/validation")
    shutil.make_archive(folder / "speech_commands_v0.02", "gztar", folder / "commands")


def run_commands(block):
    lines = block.replace("\\\n", "").splitlines()
    for program, *words in (shlex.split(line, comments=True) for line in lines if not line.startswith("#")):
        assert program == "tpuprep"
        if "gs://" in block:
            assert parse(words).beam_args
        elif block.startswith("# With PyTorch"):
            assert parse(words).command == words[0]
        else:
            status, printed = command(*words)
            assert status == 0, printed


def install_entry_points(folder, pyproject):
    write(folder / "example-1.dist-info/METADATA", "Name: example\nVersion: 1\n")
    ((group, entries),) = tomllib.loads(pyproject)["project"]["entry-points"].items()
    write(folder / "example-1.dist-info/entry_points.txt", "\n".join([f"[{group}]", *map(" = ".join, entries.items())]))


def test_the_commands_and_snippets_run(tmp_path, monkeypatch):
    lay_out_corpora(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    ran = 0
    for page in PAGES:
        names = {}
        for language, block in re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text(), re.S):
            ran += 1
            if block.startswith("# With PyTorch") and language == "python":
                continue
            if file := re.match(r"# (\w+\.py)\n", block):
                write(tmp_path / file[1], block)
            elif language == "toml":
                install_entry_points(tmp_path, block)
            elif language == "python":
                exec(compile(block, page.name, "exec"), names)
            else:
                run_commands(block)
    assert ran > 35


def test_the_commands_in_tables_and_sentences_are_understood():
    text = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"`tpuprep ((?:keywords|translation|asr|speech-pairs) --input [^`]+)`", text)
    assert len(commands) > 25
    for words in map(shlex.split, commands):
        assert parse([*words, "--output", "out"]).settings.input


def test_the_option_reference_is_current():
    assert (
        runpy.run_path(str(REPOSITORY / "docs/make_options.py"))["page"]()
        == (REPOSITORY / "docs/options.md").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (link or page.name)
        assert linked.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for path in re.findall(r"`([\w./]+/[a-z_]+\.py)`", text):
        assert (REPOSITORY / path).exists() or (REPOSITORY / "beam_pipeline" / path).exists()
