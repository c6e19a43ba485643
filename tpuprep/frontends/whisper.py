"""The input of OpenAI's Whisper models."""

import dataclasses
import math
from typing import Any

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.logmel import Logmel

_RATE = 16_000
_SILENT = -10.0  # log10 of the floor on mel power.


class Whisper(Logmel):
    pads_samples = True

    def problem(self) -> str | None:
        fixed = Whisper(_RATE, fft_length=400, **self.defaults(_RATE))
        if self not in (fixed, dataclasses.replace(fixed, mel_bands=128)):
            return "it is fixed at 16,000 Hz; only --mel-bands may be set, to 80 or 128. For anything else use logmel."
        return None

    def frames(self, samples: Any) -> Any:
        """Frames are centred, and one is real if its centre is."""
        return (samples + (self.frame_step - 1)) // self.frame_step

    def real_frames(self, clip: Array, total_samples: int) -> Array:
        return self.padded(clip, total_samples)[: self.frames(ops_for(clip).size(clip))]

    def padded(self, clip: Array, total_samples: int) -> Array:
        """What Whisper gives for the padded waveform. Silent frames are all alike, so they are not computed."""
        ops = ops_for(clip)
        samples = ops.minimum(ops.size(clip) + self.frame_length, max(total_samples, self.frame_length))
        centred = ops.reflected(ops.pad(clip, [[0, samples - ops.size(clip)]]), self.frame_length // 2)
        power = self.mel_power(centred, ops.minimum(self.frames(samples), self.frames(total_samples)))
        logs = ops.log(ops.maximum(power, 10**_SILENT)) / math.log(10)
        floor = ops.maximum(ops.max(logs) - 8, _SILENT)
        return self.pad((ops.maximum(logs, floor) + 4) / 4, total_samples, (floor + 4) / 4)
