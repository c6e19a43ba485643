"""What the report shows of one example: its clips to play, its pictures, and its texts with their tokens."""

import base64
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile
import tensorflow as tf

from beam_pipeline.files import storage
from beam_pipeline.jobs.fitted import FittedJob
from beam_pipeline.rows.table import Row, alive
from tpuprep.manifest import Manifest
from tpuprep.specaugment import INPUT_SPECTROGRAMS, Policy, masked
from tpuprep.vocabulary import parse_tokens

_MOST_SAMPLES = 2_400_000  # Of all clips together. At 16 bits and in Base64 they take up to 6.4 MB.
_MOST_TOKENS = 120
_MOST_COLUMNS, _MOST_ROWS = 480, 128
_SHADES = np.array([[12, 12, 40], [80, 30, 120], [200, 70, 90], [250, 170, 60], [255, 250, 200]])


class Examples:
    """Puts rows through the saved `graph`. `folder` has the vocabularies, and `count` rows share the room for audio."""

    def __init__(
        self, fitted: FittedJob, manifest: Manifest, folder: str, graph: Callable[[], Any], count: int
    ) -> None:
        self._fitted, self._manifest, self._folder, self._graph = fitted, manifest, folder, graph
        self._clips = {name: info for name, info in fitted.inputs.items() if info["kind"] == "waveform"}
        self._room = _MOST_SAMPLES // max(count * len(self._clips), 1)
        self.has_audio = bool(count and manifest["settings"].get("report_audio"))

    def of(self, row: Row | None, policy: str | None = None) -> dict[str, Any]:
        """With a `policy`, there is also a picture after SpecAugment."""
        batch = row and self._fitted.load(pa.Table.from_pylist([row], self._fitted.job.schema))
        if not (row and batch and alive(batch.rows).all()):
            return {"clips": [], "texts": [], "label": None}
        outputs = {name: np.asarray(value)[0] for name, value in self._graph().transform_fn(batch.tensors).items()}
        clips = [self._clip(name, np.asarray(batch.tensors[name].values), outputs, policy) for name in self._clips]
        return {"clips": clips, "texts": list(self._texts(row, outputs)), "label": row.get("label")}

    def _clip(self, name: str, samples: np.ndarray, outputs: dict[str, Any], policy: str | None) -> dict[str, Any]:
        (feature, length), rate = self._clips[name]["outputs"], self._clips[name]["sample_rate"]
        frames, caption = outputs[feature][: max(int(outputs[length]), 1)], f"{feature}, {len(samples) / rate:.2f} s"
        if frames.shape[1] == 1:
            pictures = [(caption, _outline(frames[:, 0]))]
        else:
            frames = np.log(frames + 1e-3) if frames.min() >= 0 else frames  # Magnitudes show nothing otherwise.
            pictures = [(caption, _picture(frames, frames))]
            if policy and feature in INPUT_SPECTROGRAMS:
                augmented = masked(frames[None], np.array([len(frames)]), Policy.named(policy), [len(samples), 1])[0]
                pictures.append((f"with SpecAugment ({policy})", _picture(augmented, frames)))
        return {
            "pictures": pictures,
            "sound": _sound(samples[: self._room], rate) if self.has_audio else None,
            "cut_at": self._room / rate if len(samples) > self._room else None,
        }

    def _texts(self, row: Row, outputs: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
        for side, tokens in self._tokens.items():
            length = outputs[f"{side}_mask"].sum() if f"{side}_mask" in outputs else outputs[f"{side}_length"]
            shown = [tokens[number] for number in outputs[f"{side}_ids"][: min(length, _MOST_TOKENS)]]
            yield row[self._fitted.stored_texts[f"{side}_text"]], shown + ["\u2026"] * int(length > _MOST_TOKENS)

    @functools.cached_property
    def _tokens(self) -> dict[str, list[str]]:
        return {
            name: parse_tokens(storage.read(f"{self._folder}/{info['path']}"))
            for name, info in self._manifest["vocabularies"].items()
            if info["tokenizer"] != "label"
        }


def _sound(samples: np.ndarray, rate: int) -> str:
    soundfile.write(content := io.BytesIO(), np.clip(samples, -1, 1), rate, "PCM_16", format="WAV")
    return base64.b64encode(content.getvalue()).decode()


def _outline(samples: np.ndarray) -> str:
    peaks = np.array([np.abs(some).max() for some in np.array_split(samples, min(len(samples), _MOST_COLUMNS - 1))])
    inside = (np.abs(np.linspace(-1, 1, 81)) * peaks.max() < peaks[:, None]).astype(float)
    return _picture(inside, np.array([0.0, 1.0]))


def _picture(frames: np.ndarray, scale: np.ndarray) -> str:
    low, high = np.percentile(scale, [2, 99.5])
    some = frames[:: len(frames) // _MOST_COLUMNS + 1, :: (frames.shape[1] - 2) // _MOST_ROWS + 1 or 1]
    levels = (some.T[::-1] - low) / max(high - low, 1e-6)
    pixels = np.stack([np.interp(levels, np.linspace(0, 1, len(_SHADES)), shade) for shade in _SHADES.T], -1)
    return base64.b64encode(tf.io.encode_jpeg(pixels.astype(np.uint8), quality=70).numpy()).decode()
