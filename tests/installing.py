"""Installing the package away from the checkout. Its dependencies are this environment's, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

WAYS = ["wheel", "git"]
_OFFLINE = ["--no-index", "--no-build-isolation"]


def _pip(*words):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--no-cache-dir", *words], check=True)


def install(way, folder, extra=""):
    """Gives the arguments of Python that start the installed command, and the variables that it needs."""
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "demo-output")
    source = shutil.copytree(Path(__file__).parent.parent, folder / "source", ignore=left_out)
    if way == "wheel":
        _pip("wheel", "--no-deps", *_OFFLINE, "--wheel-dir", folder, source)
        package = f"tpuprep{extra} @ {next(folder.glob('*.whl')).as_uri()}"
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m all"):
            subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
        package = f"tpuprep{extra} @ git+file://localhost{source}"
    _pip("install", "--dry-run", *_OFFLINE, package)  # All that it requires can be met, and together.
    _pip("install", "--no-deps", *_OFFLINE, "--target", folder / "site", package)
    shutil.rmtree(source)
    # -S leaves out the .pth file through which the checkout is installed here.
    return ["-S", folder / "site/bin/tpuprep"], {"PYTHONPATH": f"{folder}/site:{sysconfig.get_path('purelib')}"}
