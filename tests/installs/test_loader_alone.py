"""The loader, installed by its documented command where trainers run. `make test-installs` runs this.

The Pythons come from pyenv or the PATH. The expected values are those that each release recorded.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY, clean_environment

CHECK = Path(__file__).parent / "check_loader.py"


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=clean_environment(), **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    return found[-1] if found else shutil.which(f"python{version}") or pytest.fail(f"Install Python {version}.")


@pytest.mark.parametrize(
    ("version", "present", "extra", "ways"),
    [
        ("3.10", ["tensorflow-cpu==2.15.0"], "", "tensorflow"),
        ("3.13", [], "[jax]", "grain"),
    ],
)
def test_it_installs_beside_what_is_there_and_gives_the_recorded_batches(version, present, extra, ways, made, tmp_path):
    source = tmp_path / "source"
    for name in ("loader", "tpuprep"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    run(interpreter(version), "-m", "venv", tmp_path / "env")
    pip = [python := tmp_path / "env/bin/python", "-m", "pip"]
    if present:
        run(*pip, "install", "--no-compile", *present)
    before = set(run(*pip, "freeze").split())
    run(*pip, "install", "--no-compile", f"./loader{extra}", cwd=source)
    shutil.rmtree(source)
    after = run(*pip, "freeze")
    assert before <= set(after.split())
    assert "beam" not in after
    assert ("tensorflow" in after) == bool(present)
    waveforms = made("keywords", "--store", "waveform").path
    assert run(python, CHECK, REPOSITORY / "tests/formats", waveforms, ways, cwd=tmp_path).split()[-1] == "agreed"
    shutil.rmtree(tmp_path / "env")
