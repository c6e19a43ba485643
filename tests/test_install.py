"""The package, installed away from the checkout. Its dependencies are this environment's, so nothing is downloaded."""

import shutil
import subprocess
import sysconfig

import pytest

from tests import samples
from tests.helpers import REPOSITORY, assert_same_records, python

PIP = ["-m", "pip", "--no-cache-dir"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_command_runs(way, made, tmp_path):
    source = shutil.copytree(
        REPOSITORY, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "demo-output")
    )
    if way == "wheel":
        python(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m all"):
            subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
        package = f"git+{source.as_uri()}"
    python(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", package)
    shutil.rmtree(source)

    # -S leaves out the .pth file through which the checkout is installed here.
    env = {"PYTHONPATH": f"{tmp_path}/site:{sysconfig.get_path('purelib')}"}
    arguments = samples.arguments("keywords", tmp_path / "in")
    python("-S", tmp_path / "site/bin/tpuprep", "keywords", *arguments, "--output", "out", env=env, cwd=tmp_path)
    assert_same_records(tmp_path / "out", made("keywords").path)
    assert (tmp_path / "site/beam_pipeline/runners/pins.txt").exists()
