"""Pretrained models behind plain methods, which take and give NumPy arrays and texts. Any thread may call them."""

import atexit
import shutil
import sys
import tempfile
from typing import Any

from beam_pipeline.files import storage
from beam_pipeline.models.choice import ModelChoice
from tpuprep.errors import TpuprepError

if "tensorflow" in sys.modules:  # On an engine whose workers have run a job. Triton would end such a process.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]

import torch
import transformers

from beam_pipeline.models.networks.ctc import CtcRecogniser
from beam_pipeline.models.networks.encoder import SentenceEncoder
from beam_pipeline.models.networks.voice import VoiceDetector
from beam_pipeline.models.networks.whisper import WhisperRecogniser

_CLASSES: dict[str, Any] = {"whisper": WhisperRecogniser, "ctc": CtcRecogniser, "encoder": SentenceEncoder}


def load(choice: ModelChoice) -> Any:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # `Network` itself refuses weights that lack something.
    try:
        if choice.kind == "voice":
            return VoiceDetector()
        return _CLASSES[choice.kind](_on_this_machine(choice.name), choice.revision)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise TpuprepError(
            f"{choice.name} cannot be loaded: {cause}",
            "It needs its weights as safetensors, and a class that Transformers has. Pickles and a model's own code "
            "are never run.",
        ) from None
    finally:
        torch.set_num_threads(choice.threads)


def _on_this_machine(name: str) -> str:
    if not storage.is_remote(name):
        return name
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="tpuprep-"), ignore_errors=True)
    for path in storage.names_below(name):
        if not path.endswith((".bin", ".h5", ".msgpack", ".onnx")):
            storage.copy(path, folder + path.removeprefix(name))
    return folder
