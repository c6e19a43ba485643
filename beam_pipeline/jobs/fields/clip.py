"""A clip, which becomes a spectrogram."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.base import Batch, Encoder, Field
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip_reading import ClipReader
from beam_pipeline.jobs.fields.lengths import LengthLimit, count_lengths, filterable
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.content import combined
from beam_pipeline.rows.counts import IndexCounts, ShardCounts
from beam_pipeline.rows.findings import OF_RECORD, OF_SOUND, warn
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import TEXT, Rows, count_by, flags, numbers, present, reject, with_columns
from beam_pipeline.settings.sound import SoundSettings
from tpuprep.errors import TpuprepError, UsageError, counted
from tpuprep.frontends import PARAMETERS, VOCODER_RATES, frontend
from tpuprep.manifest import TRAIN, Manifest
from transforms.spectrogram import SpectrogramStep

LONGEST_DEFAULT_SECONDS = 40  # The longest clip of LibriSpeech, in dev-other, has 35.2.
_MOST_TRIMMED = 0.02
_NO_SOUND_DB = -80
_TOO_SHORT = "under_min_seconds"


def implied_rate(settings: SoundSettings) -> dict[str, Any]:
    """A vocoder's front end brings its sample rate. A reused graph has its own."""
    is_open = settings.features in VOCODER_RATES and not settings.given("sample_rate") and not settings.may_inherit()
    return {"sample_rate": VOCODER_RATES[settings.features or ""]} if is_open else {}


@dataclasses.dataclass(frozen=True)
class ClipOptions:
    """The audio settings of one clip of an example.

    Attributes:
        prefix: Of its columns and features: '', 'source_' or 'target_'.
        max_seconds: None means the length of the longest clip.
        parameters: Those of the front end; None leaves one at its default.
    """

    prefix: str
    features: str
    sample_rate: int
    max_seconds: float | None
    normalize: str
    channel: int | None
    parameters: Mapping[str, Any]
    min_seconds: float | None
    track: int | None

    @classmethod
    def of(cls, settings: SoundSettings, default_features: str, prefix: str = "") -> "ClipOptions":
        parameters = {name: getattr(settings, name) for name in PARAMETERS}
        return cls(
            prefix=prefix,
            features=settings.features or default_features,
            sample_rate=settings.sample_rate,
            max_seconds=settings.max_seconds,
            normalize=settings.normalize,
            channel=settings.channel,
            parameters=parameters,
            min_seconds=settings.min_seconds,
            track=settings.track,
        )

    def setting(self, name: str) -> str:
        """The name of one of its settings: only the target's have a prefix."""
        return f"target_{name}" if self.prefix == "target_" else name


class ClipField(Field):
    """`default_seconds` is the job's length where the user gives none.

    With `sets_bucket`, its frames pick the bucket. `filters` are the limits on its length that the user has set.
    """

    def __init__(
        self, options: ClipOptions, setup: Setup, default_seconds: float | None = None, sets_bucket: bool = False
    ) -> None:
        self.options, self._sets_bucket, self._reused = options, sets_bucket, setup.earlier is not None
        self._findings = setup.findings
        prefix, dashes = options.prefix, options.setting("").replace("_", "-")
        made = frontend(options.features, options.sample_rate, dashes, **options.parameters)
        self._seconds = options.max_seconds or (30 if options.features == "whisper" else default_seconds)
        samples = round((self._seconds or LONGEST_DEFAULT_SECONDS) * made.sample_rate)
        if samples < made.frame_length:
            raise UsageError(f"--{dashes}max-seconds {self._seconds} is shorter than one frame. Raise it.")
        self.step = SpectrogramStep(prefix, made, samples, options.normalize)
        self.reader = ClipReader(prefix, made.sample_rate, options.channel, setup.scratch, options.track)
        option, fixed_by = f"--{dashes}max-seconds", setup.fixed_by(options.setting("max_seconds"))
        self._limit = LengthLimit(samples / made.sample_rate, "s", option, fixed_by, "too_long", setup.filter_eval)
        self.path_column, self.version_column = f"{prefix}audio", f"{prefix}version"
        self.samples_column, self.noun = f"{prefix}samples", f"{prefix.replace('_', ' ')}clip"
        self.needs_train = bool(self.step.analysed())
        self.filters = {_TOO_SHORT, *["too_long"] * setup.chose(options.setting("max_seconds"))}
        self.columns = {
            **dict.fromkeys(("start", "duration", "needed"), pa.float64()),
            "window": pa.int32(),  # Set where one input gives several examples, and counted from 0.
            **dict.fromkeys(("channel", "track"), pa.int32()),
            f"{prefix}audio": TEXT,
            **{prefix + name: pa.int64() for name in ("bytes", "version", "samples")},
            **sound.columns(prefix),
            self.reader.digest_column: pa.uint64(),
            **dict.fromkeys(self.reader.taken_columns, pa.int32()),
            OF_SOUND: TEXT,
        }
        self.measures = {f"{prefix}decoded": pa.int64(), f"{prefix}frames": pa.int32(), f"{prefix}cut": pa.bool_()}

    def frames(self, rows: Rows) -> np.ndarray:
        return self.step.frontend.frames(numbers(rows, self.samples_column))

    def sound_keys(self, rows: Rows) -> np.ndarray:
        """The same number for the rows whose clips are equal, once those are decoded."""
        column = sound.column(self.options.prefix, "hash")
        others = combined(hashes(rows["id"]), numbers(rows, self.reader.digest_column))
        return np.where(present(rows, column), numbers(rows, column), others)

    def refuse_long(self, rows: Rows) -> Rows:
        samples = numbers(rows, self.samples_column)
        seconds = np.where(samples > self.step.samples, np.ceil(samples * 1000 / self.reader.rate) / 1000, 0)
        return self._limit.apply(rows, seconds)

    def refuse_short(self, rows: Rows) -> Rows:
        """For the rows whose clips have been measured."""
        seconds, least = numbers(rows, self.samples_column) / self.reader.rate, self.options.min_seconds
        short = (seconds > 0) & (seconds < (least or 0)) & filterable(rows, self._limit.filter_eval)
        return reject(
            rows, short, _TOO_SHORT, lambda row: f"it has {seconds[row]:.3f} s, and --min-seconds is {least:g}"
        )

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        counts.longest[self.samples_column] = int(numbers(rows, self.samples_column).max())
        counts.samples += int(rows[self.samples_column].fill_null(self.step.samples).to_numpy().sum())

    def fitted_step(self, counts: IndexCounts) -> SpectrogramStep:
        """Unless its length is fixed, the step shrinks to the longest clip."""
        if self._seconds:
            return self.step
        longest = int(counts.longest[self.samples_column])
        return dataclasses.replace(self.step, samples=max(longest, self.step.frontend.frame_length))

    def fit(self, counts: IndexCounts) -> Encoder:
        step = self.fitted_step(counts)
        values = step.frontend.settings() | {"features": self.options.features, "normalize": step.normalize}
        values["max_seconds"] = step.samples / self.reader.rate
        return ClipEncoder(
            step=step,
            reader=self.reader,
            noun=self.noun,
            reused=self._reused,
            findings=self._findings,
            settings={self.options.setting(name): value for name, value in values.items()},
            bucketed=[step.spectrogram] if self._sets_bucket else [],
            format_version=2 if self.options.features == "waveform" else 1,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClipEncoder(Encoder):
    step: SpectrogramStep
    reader: ClipReader
    noun: str
    reused: bool
    findings: bool

    def prefetch(self, rows: Rows) -> None:
        self.reader.prefetch(rows, self.step.samples)

    def load(self, rows: Rows) -> Batch:
        rows, decoded = self.reader.decode(rows, self.step.samples)
        noted = {"decoded": decoded.lengths, "cut": decoded.cut}
        rows = with_columns(rows, **{self.step.prefix + name: values for name, values in noted.items()})
        return Batch(rows, {self.step.waveform: decoded.waveforms})

    def review(self, batch: Batch) -> Rows:
        frames = self.step.frontend.frames(numbers(batch.rows, f"{self.step.prefix}decoded"))
        for row in np.flatnonzero(batch.tensors[self.step.length] > frames).tolist():
            raise TpuprepError(
                f"{batch.rows['location'][row]}: --input-fn has made the clip longer, and its end would be lost, since "
                "lengths are measured on the files. Let the function keep each clip's length, or shorten it."
            )
        silent = numbers(batch.rows, sound.column(self.step.prefix, "level")) < _NO_SOUND_DB
        if self.findings and silent.any():  # A file that is silent in itself is a finding, and needs no warning too.
            silent &= self._may_have_lost_sound(batch.rows)
        sentence = (
            "{count} came out silent, such as {examples}. If the files have sound, it lies in another channel, "
            f"outside the part that is kept, or above {self.reader.rate // 2:,} Hz."
        )
        return warn(batch.rows, silent, sentence, self.noun, column=OF_RECORD)

    def measure(self, batch: Batch) -> Rows:
        return with_columns(batch.rows, **{f"{self.step.prefix}frames": batch.tensors[self.step.length]})

    def count(self, rows: Rows, counts: ShardCounts) -> None:
        prefix = self.step.prefix
        count_lengths(self.step.spectrogram, numbers(rows, f"{prefix}frames"), counts.lengths)
        counts.shortened += int((flags(rows[f"{prefix}cut"]) & ~present(rows, "window")).sum())
        counts.clips_without_files += int((numbers(rows, f"{prefix}version") == 0).sum())
        if len(rows):
            samples, name = numbers(rows, f"{prefix}decoded"), self.step.waveform
            counts.samples[name] += int(samples.sum())
            counts.extremes.update({(name, sign): int((sign * samples).max()) for sign in (1, -1)})
            files = count_by(rows, sound.column(prefix, "format"), sound.column(prefix, "rate"))
            counts.sources.update({(name, kind, rate): count for (kind, rate), count in files.items()})

    def _may_have_lost_sound(self, rows: Rows) -> np.ndarray:
        """Whether a clip leaves out some of its file: a stretch, a channel or the high frequencies."""
        prefix, reader = self.step.prefix, self.reader
        is_part = flags(rows[f"{prefix}cut"]) | present(rows, "start") | present(rows, "duration")
        is_one_channel = present(rows, "channel") | bool(reader.channel)
        return is_part | is_one_channel | (numbers(rows, sound.column(prefix, "rate")) > reader.rate)

    def warnings(self, manifest: Manifest, index: IndexCounts, written: ShardCounts) -> Iterator[str]:
        for name, split in manifest["splits"].items():
            if split["lengths"].get(self.step.spectrogram, {}).get("shortest") == 0:
                yield f"{name} has clips shorter than one frame; they are kept, with a {self.step.length} of 0."
            if split["shortened"] > (_MOST_TRIMMED * split["inputs"] if name == TRAIN else 0):
                advice = "--long-clips window" if self.reused else "--max-seconds or --long-clips window"
                yield f"{counted(split['shortened'], 'clip')} of {name} had to be trimmed: try {advice}."
