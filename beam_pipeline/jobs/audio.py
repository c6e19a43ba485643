"""What the three audio jobs share: unique ids, limits on length, and feeding the graph."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline import storage
from beam_pipeline.jobs import clips
from beam_pipeline.jobs.base import Batch, Job, length_tally
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import Row, Rows, Tally, alive, equal, numbers, reject, with_columns
from beam_pipeline.tables.base import TEXT
from tpuprep.errors import UsageError
from tpuprep.manifest import TRAIN
from transforms.frontends import frontend
from transforms.recipe import Part
from transforms.spectrogram import SpectrogramPart

LONGEST_DEFAULT_SECONDS = 35
PARAMETERS = ("frame_length", "frame_step", "fft_length", "mel_bands", "mfcc_count", "min_hz", "max_hz")


@dataclasses.dataclass
class Track:
    """One clip of an example. Unless it is `fixed`, its part's length is a limit that shrinks to the longest clip."""

    part: SpectrogramPart
    features: str
    fixed: bool

    @classmethod
    def create(cls, prefix: str, values: Mapping[str, Any], seconds: float | None) -> "Track":
        """`values` are the audio settings without their prefix; `seconds` is the job's default length."""
        option = "target-" if prefix == "target_" else ""
        made = frontend(values["features"], values["sample_rate"], option, **{n: values[n] for n in PARAMETERS})
        seconds = values["max_seconds"] or (30 if values["features"] == "whisper" else seconds)
        samples = round((seconds or LONGEST_DEFAULT_SECONDS) * made.sample_rate)
        if samples < made.frame_length:
            raise UsageError(f"--{option}max-seconds {seconds} is shorter than one frame. Raise it.")
        return cls(SpectrogramPart(prefix, made, samples, values["normalize"]), values["features"], bool(seconds))

    @property
    def prefix(self) -> str:
        return self.part.prefix

    @property
    def rate(self) -> int:
        return self.part.frontend.sample_rate

    @property
    def setting_prefix(self) -> str:
        return self.prefix if self.prefix == "target_" else ""


class AudioJob(Job):
    rows_in_a_group = 5000
    has_overlaps = True
    leak_kinds: ClassVar[tuple[str, ...]] = ("speakers",)

    def __init__(self, settings: Any, earlier: Earlier | None, tracks: list[Track]) -> None:
        super().__init__(settings, earlier)
        self.tracks = tracks
        if any(self.chose(f"{track.setting_prefix}max_seconds") for track in tracks):
            self.filters.add("too_long")

    @property
    def needs_train(self) -> bool:
        return super().needs_train or any(track.part.analysed() for track in self.tracks)

    def columns(self) -> dict[str, pa.DataType]:
        columns = super().columns() | dict.fromkeys(("start", "duration", "needed"), pa.float64())
        columns["window"] = pa.int32()  # Set where one input gives several examples, and counted from 0.
        for track in self.tracks:
            columns[f"{track.prefix}audio"] = TEXT
            columns |= {track.prefix + name: pa.int64() for name in ("bytes", "version", "samples")}
        return columns

    def group_keys(self, splits: Mapping[str, int]) -> Callable[[Rows], Any]:
        return lambda rows: rows["id"]

    def screen(self, rows: Rows, splits: Mapping[str, int], tags: Sequence[str]) -> Rows:
        rows = _with_unique_ids(rows, tags)
        for track in self.tracks:
            rows = clips.with_versions(rows, track.prefix)
        return rows

    @property
    def probes(self) -> bool:
        return True

    def probe(self, rows: Rows, splits: Mapping[str, int]) -> Rows:
        for track in self.tracks:
            rows = self.refuse_long_clips(clips.with_lengths(rows, track.part, alive(rows), thorough=False), track)
            short = track.part.frontend.frames(numbers(rows, f"{track.prefix}samples")) < 1
            rows = reject(
                rows, short, "too_short", f"the {track.prefix.replace('_', ' ')}clip is shorter than one frame"
            )
        return rows

    def refuse_long_clips(self, rows: Rows, track: Track) -> Rows:
        samples, limit = numbers(rows, f"{track.prefix}samples"), track.part.samples / track.rate
        needed = np.where(samples > track.part.samples, np.ceil(samples * 1000 / track.rate) / 1000, 0)
        option = f"--{track.setting_prefix.replace('_', '-')}max-seconds"
        return self.refuse_long(rows, needed, limit, "too_long", "s", option)

    def survey(self, rows: Rows) -> Tally:
        longest = {track.prefix: int(numbers(rows, f"{track.prefix}samples").max()) for track in self.tracks}
        tally = super().survey(rows) + Tally(("longest", f"{prefix}samples", n) for prefix, n in longest.items())
        return tally + Tally({("with_speaker",): len(rows) - rows["speaker"].null_count})

    def overlaps(self, rows: Rows) -> dict[str, pa.ChunkedArray | tf.Tensor]:
        return super().overlaps(rows) | {"speakers": rows["speaker"]}

    def resolve(self, survey: Tally) -> dict[str, Any]:
        resolved = super().resolve(survey)
        for track in self.tracks:
            if not track.fixed:
                longest = max(key[2] for key in survey if key[:2] == ("longest", f"{track.prefix}samples"))
                track.part = dataclasses.replace(track.part, samples=max(longest, track.part.frontend.frame_length))
            values = dataclasses.asdict(track.part.frontend) | {"features": track.features}
            values |= {"max_seconds": track.part.samples / track.rate, "normalize": track.part.normalize}
            resolved |= {track.setting_prefix + name: value for name, value in values.items()}
        return resolved

    def parts(self) -> list[Part]:
        return [track.part for track in self.tracks]

    def expect(self, rows: Rows, chosen: np.ndarray) -> None:
        for track in self.tracks:
            clips.expect(rows, track.part, chosen)

    def clips_for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        """A row's clips where it is a usable training example, and otherwise no samples, which add no frames."""
        if not any(track.part.analysed() for track in self.tracks):
            return {}
        train = equal(rows, "split", TRAIN)
        self.expect(rows, train)
        rows, decoded = self._decode(rows, train)
        usable, columns = train & alive(rows), {}
        for track, found in zip(self.tracks, decoded, strict=True):
            offsets = np.cumsum([0, *found.lengths * usable])
            columns[track.part.waveform] = pa.LargeListArray.from_arrays(offsets, np.asarray(found.of(usable).values))
        return columns

    def clips_for_graph(self, rows: Rows) -> Batch:
        rows, decoded = self._decode(rows, alive(rows))
        waveforms = {
            track.part.waveform: found.of(alive(rows)) for track, found in zip(self.tracks, decoded, strict=True)
        }
        return Batch(with_columns(rows, cut=decoded[0].cut), waveforms)

    def clip_tally(self, batch: Batch, keep: np.ndarray) -> Tally:
        tally = Tally()
        for track in self.tracks:
            tally += length_tally(track.part.spectrogram, batch.tensors[track.part.length][keep])
        return tally

    def _decode(self, rows: Rows, chosen: np.ndarray) -> tuple[Rows, list[clips.Decoded]]:
        decoded = []
        for track in self.tracks:
            rows, found = clips.decode(rows, track.part, chosen & alive(rows))
            decoded.append(found)
        return rows, decoded


def _with_unique_ids(rows: Rows, tags: Sequence[str]) -> Rows:
    """An id that two inputs share gains each one's tag. One that a manifest repeats gains its line."""
    if pa.compute.count_distinct(rows["id"]).as_py() == len(rows):
        return rows
    listed: list[Row] = rows.select(["id", "input", "location"]).to_pylist()
    inputs: dict[str, set[int]] = {}
    for row in listed:
        inputs.setdefault(row["id"], set()).add(row["input"])
    ids: dict[str, None] = {}
    for row in listed:
        name = f"{tags[row['input']]}/{row['id']}" if len(inputs[row["id"]]) > 1 else row["id"]
        while name in ids:
            name = f"{storage.name_of(row['location'])}/{name}"
        ids[name] = None
    return with_columns(rows, id=list(ids))
