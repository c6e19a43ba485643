"""What should not occur twice in a corpus, and above all not in two splits. It is counted, and rejects nothing."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.jobs.base import LeakCheck, Link
from beam_pipeline.jobs.fields.texts import Texts
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.hashing import hashes, mixed
from beam_pipeline.rows.table import Rows, equal, flags, present, unjoined
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN

_MANY_TEXTS, _REPEATED_IDS = "files with many texts", "repeated ids"
_IN_TRAIN_FOLDER, _IN_HELD_OUT_FOLDER = "train", "held out"


class ClipLeaks(LeakCheck):
    """`audio` is the column of the clip that a model is given, and `said` that of its one text or label."""

    has_links = True

    def __init__(self, audio: str, said: str | None = None, transcript: Texts | None = None) -> None:
        self._audio, self._said, self._transcript = audio, said, transcript
        self.kinds = ("speakers", "transcripts") if transcript else ("speakers",)

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        """Counts the rows of a manifest that are trained on, by the kind of folder that their clips lie in."""
        paths = rows[self._audio].filter(equal(rows, "split", TRAIN) & present(rows, "line"))
        in_train = flags(pc.match_substring_regex(paths, r"(?i)/train(ing)?([._-][^/]*)?/"))
        held_out = flags(
            pc.match_substring_regex(paths, r"(?i)/(test|testing|dev|val|valid|validation|eval)(-[^/]*)?/")
        )
        for kind, chosen in ((_IN_TRAIN_FOLDER, in_train & ~held_out), (_IN_HELD_OUT_FOLDER, held_out & ~in_train)):
            counts.clip_folders.add(kind, *paths.filter(chosen)[:3].to_pylist(), count=int(chosen.sum()))

    def links(self, rows: Rows, splits: Collection[str]) -> Iterator[Link]:
        rows = unjoined(rows)
        place = np.round(rows["start"].fill_null(0).to_numpy() * 1000) * 64 + rows["channel"].fill_null(0).to_numpy()
        clips = hashes(rows[self._audio]) ^ mixed(place.astype(np.uint64))
        if len(splits) > 1:
            split_keys, known = hashes(rows["split"]), present(rows, "speaker")
            yield Link("speakers", hashes(rows["speaker"].filter(known)), split_keys[known])
            if self._transcript:
                transcripts = self._transcript.normalised(rows, self._transcript.sides[0])
                has_words = tf.strings.length(transcripts).numpy() > 0
                yield Link("transcripts", hashes(transcripts)[has_words], split_keys[has_words])
            yield Link("clips", clips, split_keys)
        if self._said and (untimed := ~present(rows, "duration") & present(rows, "line")).any():
            some = rows.filter(untimed)
            yield Link(_MANY_TEXTS, clips[untimed], hashes(some[self._said]), some[self._audio])

    def warnings(self, counts: IndexCounts) -> Iterator[str]:
        if found := counts.leaks["speakers"]:
            yield f"More than one split has {counted(found, 'speaker')} in common: --holdout keeps speakers apart."
        if found := counts.leaks["transcripts"]:
            yield f"More than one split has {counted(found, 'transcript')} in common, which flatters scores."
        if found := counts.leaks["clips"]:
            yield (
                f"More than one split has the very same {counted(found, 'clip')}, so scores mean little: "
                "leave one of the splits out with --splits, or give each its own --input."
            )
        for example in counts.conflicts.of(_MANY_TEXTS)[:1]:
            yield (
                f"{counted(counts.conflicts.counts[_MANY_TEXTS], 'file')} came with more than one {self._said} and no "
                f"end, such as {example}, and each row has the file to its end. If the rows are segments, name their "
                "times with --start-column and --end-column."
            )
        if counts.clip_folders.counts[_IN_TRAIN_FOLDER] and (examples := counts.clip_folders.of(_IN_HELD_OUT_FOLDER)):
            yield (
                f"train has {counted(counts.clip_folders.counts[_IN_HELD_OUT_FOLDER], 'clip')} from a folder that is "
                f"named for evaluation, such as {examples[0]}: if those are held out, give the table a split column."
            )


class PairLeaks(LeakCheck):
    """Counts what `ComparePairs` has marked. `ids_are_given` means that the user's ids are used, which may repeat."""

    kinds = ("pairs",)

    def __init__(self, drop_leaks: bool, ids_are_given: bool) -> None:
        self._drop_leaks, self.has_links = drop_leaks, ids_are_given

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        counts.leaks["pairs"] += int(flags(rows["leak"]).sum())

    def links(self, rows: Rows, splits: Collection[str]) -> Iterator[Link]:
        if self.has_links:
            yield Link(_REPEATED_IDS, hashes(rows["id"]), hashes(rows["location"]), rows["id"])

    def warnings(self, counts: IndexCounts) -> Iterator[str]:
        if found := counts.leaks["pairs"]:
            advice = "make the dataset again with --overwrite" if self._drop_leaks else "try --drop-leaks"
            yield f"The source of {counted(found, 'training pair')} is also in an evaluation split: {advice}."
        for example in counts.conflicts.of(_REPEATED_IDS)[:1]:
            found = counts.conflicts.counts[_REPEATED_IDS]
            yield (
                f"{counted(found, 'id')} came more than once, such as {example}: "
                "pairs have unique ids of their own otherwise."
            )
