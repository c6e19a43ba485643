"""The process that imports PyTorch while the launcher imports TensorFlow, and from which a model's workers are forked.

So neither library meets the other, and the GPU is left to the model.
"""

import importlib.util
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.util
import shutil

from beam_pipeline.runners.packaging import OF_MODELS
from tpuprep.errors import TpuprepError

CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = ["beam_pipeline.runners.local.forks", "beam_pipeline.stages.inference", "beam_pipeline.models.networks"]


def require_extra(command: str) -> None:
    for package in OF_MODELS:
        if importlib.util.find_spec(package.replace("-", "_")) is None:
            raise TpuprepError(
                f"{command} runs a pretrained model, and needs {package}. In a clone of tpuprep, run "
                '`pip install ".[models]"`, or `make setup-models`, which makes .venv-models.'
            )


def start() -> None:
    CONTEXT.set_forkserver_preload(_PRELOADED)
    multiprocessing.forkserver.ensure_running()


def clean_up() -> None:
    """For a process that skips the handlers at its exit, one of which would remove the server's socket."""
    shutil.rmtree(multiprocessing.util.get_temp_dir(), ignore_errors=True)
