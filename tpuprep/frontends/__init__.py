"""Front ends. This module imports none of them, so that the command line can list them at once."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpuprep.frontends.base import Frontend
    from tpuprep.manifest_types import Manifest

VOCODER_RATES = {"hifigan": 22_050, "vocos": 24_000, "speecht5": 16_000}
NAMES = ("stft", "logmel", "mfcc", "whisper", "kaldi", "deepspeech", "waveform", *VOCODER_RATES)
PARAMETERS = ("frame_length", "frame_step", "fft_length", "mel_bands", "mfcc_count", "min_hz", "max_hz")


def frontend(name: str, sample_rate: int, option_prefix: str = "", **given: Any) -> "Frontend":
    """The named front end, with its own default for each parameter that is None or left out."""
    module = importlib.import_module(f"{__name__}.{'vocoders' if name in VOCODER_RATES else name}")
    return getattr(module, name.capitalize()).create(sample_rate, option_prefix, given)


def frontend_of(manifest: "Manifest", clip: str) -> tuple["Frontend", str]:
    """That of one of a dataset's audio inputs, and its `--normalize`."""
    settings, prefix = manifest["settings"], "target_" * (clip == "target_waveform")
    given = {name: settings[prefix + name] for name in ("sample_rate", *PARAMETERS)}
    return frontend(settings[f"{prefix}features"], **given), settings[f"{prefix}normalize"]
