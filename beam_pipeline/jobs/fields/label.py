"""An example's label, which becomes an id and a one-hot vector."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.base import Batch, Encoder, Field, Vocabulary
from beam_pipeline.jobs.fields import placeholders
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.readers.audio.label_folders import NOISE
from beam_pipeline.readers.tables.contents import PRINTED_OBJECT
from beam_pipeline.rows.counts import IndexCounts, ShardCounts, within
from beam_pipeline.rows.table import TEXT, Rows, count_by
from beam_pipeline.settings import KeywordsSettings
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN, Manifest
from tpuprep.vocabulary import format_tokens
from transforms.labels import SILENCE, UNKNOWN, LabelStep, MultiLabelStep

CONTROL_CHARACTER = r"[\x00-\x1f]"


def tidied(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """As the graph's analyser would number them."""
    return tuple(sorted(labels, key=str.encode))


def vocabulary_of(step: LabelStep | MultiLabelStep) -> Vocabulary:
    info = {"tokenizer": "label", **dict.fromkeys(("pad_id", "unk_id", "start_id", "end_id"))}
    return Vocabulary(info, format_tokens(step.classes) if step.classes else None, step.name)


class Label(Field):
    """`asked_for` are the classes that the user named, and `classes` all of them, if they are known beforehand.

    With a `separator`, a row's label is all its labels in sorted order, with that between them.
    """

    columns = {"label": TEXT, "noise": pa.bool_()}
    identity_columns = ("label",)

    def __init__(self, settings: KeywordsSettings, setup: Setup) -> None:
        self.asked_for, self._silence, self._one_hot = settings.classes, settings.silence, settings.one_hot or "stored"
        self._reused, self._user_analyses = setup.earlier is not None, setup.functions.adds_features
        self.separator = settings.multi_label
        extras = [SILENCE] * settings.silence + [UNKNOWN] * settings.unknown
        self.classes = tuple(dict.fromkeys([*map(tidied, self.asked_for), *extras])) if self.asked_for else None
        if setup.earlier:
            self.classes = tuple(setup.earlier.tokens("label"))

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        counts.labels.update({("label", label): count for label, count in _each_label(rows, self.separator).items()})
        sample = rows.take(np.arange(0, len(rows), len(rows) // 100 + 1))
        counts.sampled_texts["label"] += len(sample)
        placeholders.count_not_text(sample, "label", counts)

    def fit(self, counts: IndexCounts) -> Encoder:
        found = within(counts.labels, "label")
        for name in self.asked_for:
            if tidied(name) not in found and not self._reused:
                raise TpuprepError(f"--classes names {name!r}, but no usable example has it. Check its spelling.")
        if self._silence and not self._reused and SILENCE not in found:
            raise TpuprepError(f"--silence needs audio in a folder named {NOISE}. Add that, or leave the option out.")
        if self.separator:
            several = MultiLabelStep("label", self.classes or in_order(found), self.separator)
            return _LabelEncoder(
                step=several,
                plain_inputs={"label": "label"},
                stored_texts={"label_text": "label"},
                settings={"one_hot": "stored"},
                vocabularies={"label": vocabulary_of(several)},
                format_version=3,
                reused=self._reused,
                separator=self.separator,
            )
        # The analyser for labels is given every split, and the user's analysers must see only train.
        classes = self.classes or (in_order(found) if self._user_analyses else None)
        step = LabelStep("label", classes, self._one_hot == "stored")
        return _LabelEncoder(
            step=step,
            plain_inputs={"label": "label"},
            settings={"one_hot": self._one_hot},
            vocabularies={"label": vocabulary_of(step)},
            reused=self._reused,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LabelEncoder(Encoder):
    reused: bool
    separator: str | None = None

    def review(self, batch: Batch) -> Rows:
        is_lost = ~batch.tensors["label_one_hot"].any(1) if self.separator else batch.tensors["label"] < 0
        for row in np.flatnonzero(is_lost).tolist():
            raise TpuprepError(
                f"{batch.rows['location'][row]}: --input-fn has changed the label into one that is no class. "
                "Change labels with --row-fn."
            )
        return batch.rows

    def count(self, rows: Rows, counts: ShardCounts) -> None:
        counts.labels.update(_each_label(rows, self.separator))

    def warnings(self, manifest: Manifest, index: IndexCounts, written: ShardCounts) -> Iterator[str]:
        splits, every = manifest["splits"], sorted(written.labels)
        trained = splits.get(TRAIN, {}).get("labels", {})
        if TRAIN in splits and (missing := [label for label in every if label not in trained]):
            more = ", ..." if missing[8:] else ""
            advice = "add some" if self.reused else "add some, or leave the label out with --classes"
            yield f"train has no example of {', '.join(missing[:8])}{more}: {advice}."
        spellings: dict[str, str] = {}
        for label in every:
            if (other := spellings.setdefault(label.casefold(), label)) != label:
                yield (
                    f"The labels {other} and {label} differ only in case, and are two classes: "
                    "rename one if they are the same."
                )
        if several := _with_several_labels(every):
            yield (
                f"{len(several):,} of the {len(every):,} classes, such as {several[0][:60]!r}, look like several "
                "labels in one cell, and each combination is a class of its own: give the separator with --multi-label."
            )
        if len(every) == 1 and not self.reused:
            advice = "give the folder above the label folders, or use --label-pattern"
            yield f"Every example has the label {every[0]}: {advice}."
        if (found := placeholders.no_text(index, "label", index.sampled_texts["label"])) and found[1]:
            yield f"{found[0]}: name the right column with --label-column."
        elif len(every) == written.labels.total() > 20:
            yield (
                f"No two examples share a label, as with {every[0]} and {every[1]}: check the column or the folders."
            )


def _each_label(rows: Rows, separator: str | None) -> collections.Counter[str]:
    if separator:
        rows = pa.table({"label": pc.list_flatten(pc.split_pattern(rows["label"], separator))})
    return count_by(rows, "label")


def _with_several_labels(labels: Sequence[str]) -> list[str]:
    """Those that are printed lists or dicts, or that are made of parts which other labels have too."""
    if printed := [label for label in labels if PRINTED_OBJECT.match(label)]:
        return printed
    for separator in (r"[,;|]", r"[+/&]", r"\s"):
        parts = {label: {part.strip("[] ") for part in re.split(separator, label)} - {""} for label in labels}
        uses = collections.Counter(part for some in parts.values() for part in some)
        # Phrases share words, as "lights on" and "lights off" do, so those count only if each is a label by itself.
        known = {part for part, count in uses.items() if count > 1 and (separator != r"\s" or part in parts)}
        if several := [label for label, some in parts.items() if len(some) > 1 and some <= known]:
            return several
    return []
