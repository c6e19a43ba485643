"""What the report shows of one example: its clips to play, its pictures, and its texts with their tokens."""

import base64
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.dataset import stored
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.report import words
from beam_pipeline.dataset.report.templates import playable
from beam_pipeline.files import storage
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.rows.findings import OF_SCORE
from beam_pipeline.rows.scores import HEARD
from beam_pipeline.rows.table import Row
from tpuprep.graph import with_spectrograms
from tpuprep.manifest import FULL_SCALE, STAGING, Manifest, stored_waveforms
from tpuprep.specaugment import Policy, masked
from tpuprep.vocabulary import parse_tokens

_MOST_SAMPLES = 2_400_000  # Of all clips together. At 16 bits and in Base64 they take up to 6.4 MB.
_MOST_TOKENS = 120
_MOST_COLUMNS, _MOST_ROWS = 480, 128
_SHADES = np.array([[12, 12, 40], [80, 30, 120], [200, 70, 90], [250, 170, 60], [255, 250, 200]])


class ExampleViews:
    """They come from the records. A clip can be played if its samples are stored, or the corpus still has them.

    `sources` says where the files lie that are still in the build, and `count` rows share the room for audio.
    """

    def __init__(
        self, build: Build, manifest: Manifest, sources: Mapping[str, str], graph: Callable[[], Any], count: int
    ) -> None:
        self._build, self._manifest, self._sources, self._graph = build, manifest, sources, graph
        self._shards = {shard["path"]: shard for split in manifest["splits"].values() for shard in split["shards"]}
        self._room = _MOST_SAMPLES // max(count * len(build.job.clips), 1)
        self._may_play = manifest["settings"].get("report_audio") and build.job.settings.get("report_audio")
        self.has_played = False

    def of(self, row: Row | None, policy: str | None = None) -> dict[str, Any]:
        """With a `policy`, there is also a picture after SpecAugment."""
        if row is None:
            return {"clips": [], "texts": [], "label": None, "places": [], "compared": None}
        job, record = self._build.job, self._record(row)
        places = [row["location"], *(self._build.workspace.shown(row[name] or "") for name in job.file_columns)]
        return {
            "clips": [self._clip(clip, row, record, policy) for clip in job.clips],
            "texts": list(self._texts(row, record)),
            "label": row.get("label"),
            "compared": words.differences(row["transcript"], row[HEARD]) if row.get(OF_SCORE) and job.clips else None,
            "places": [
                place for place in dict.fromkeys(places) if place not in ("", row["id"]) and f"/{STAGING}/" not in place
            ],
        }

    def _record(self, row: Row) -> dict[str, Any]:
        shard, output = self._shards[row["shard"]], self._build.workspace.output
        records = stored.records_of(output, self._manifest, shard, [row["record"]], self._sources)
        features = stored.parsed(list(records), self._manifest, shard["bucket"])
        if stored_waveforms(self._manifest):
            features = with_spectrograms(features, self._manifest, self._graph())
        return {name: np.asarray(value)[0] for name, value in features.items()}

    def _samples(self, clip: ClipField, row: Row, record: dict[str, Any]) -> np.ndarray | None:
        if clip.step.waveform in record:
            return np.frombuffer(record[clip.step.waveform], "<i2") / FULL_SCALE
        rows = pa.Table.from_pylist([row], pa.schema(self._build.job.catalog.held_columns))
        return next(stored.clips_in_corpus(rows, clip))

    def _clip(self, clip: ClipField, row: Row, record: dict[str, Any], policy: str | None) -> dict[str, Any]:
        feature, rate, length = clip.step.spectrogram, clip.reader.rate, row[f"{clip.options.prefix}decoded"]
        frames = record[feature][: max(int(record[clip.step.length]), 1)]
        caption = f"{words.subject(feature, self._manifest).capitalize()}, {length / rate:.2f} s"
        if frames.shape[1] == 1:
            pictures = [(caption, _outline(frames[:, 0]))]
        else:
            frames = np.log(frames + 1e-3) if frames.min() >= 0 else frames  # Magnitudes show nothing otherwise.
            pictures = [(caption, _picture(frames, frames))]
            if policy and self._manifest["features"][feature]["role"] == "input_frames":
                augmented = masked(frames[None], np.array([len(frames)]), Policy.named(policy), [length, 1])[0]
                pictures.append((f"with SpecAugment ({policy})", _picture(augmented, frames)))
        samples = self._samples(clip, row, record) if self._may_play else None
        self.has_played |= samples is not None
        return {
            "pictures": pictures,
            "sound": None if samples is None else playable(samples[: self._room], rate),
            "cut_at": self._room / rate if length > self._room else None,
        }

    def _texts(self, row: Row, record: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
        for side, tokens in self._tokens.items():
            ids, length = record[f"{side}_ids"], row[f"{side}_tokens"]
            if self._build.job.shards.pack:
                ids = ids[record[f"{side}_segment_ids"] == row["place_in_record"] + 1]
            shown = [tokens[number] for number in ids[: min(length, _MOST_TOKENS)]]
            text = record[f"{side}_text"].decode()
            text = text.split("\n")[row["place_in_record"]] if self._build.job.shards.pack else text
            yield text, shown + ["\u2026"] * int(length > _MOST_TOKENS)

    @functools.cached_property
    def _tokens(self) -> dict[str, list[str]]:
        return {
            name: parse_tokens(storage.read(f"{self._build.folder}/{info['path']}"))
            for name, info in self._manifest["vocabularies"].items()
            if info["tokenizer"] != "label"
        }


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
