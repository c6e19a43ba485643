"""The settings of `tpuprep keywords`."""

import dataclasses
import re
from collections.abc import Sequence

from beam_pipeline.settings.base import OneHotSettings
from beam_pipeline.settings.options import COLUMN, DATA, GRAPH, READING, STORAGE, option
from beam_pipeline.settings.sound import ClipSettings
from beam_pipeline.settings.tables import TABLES
from tpuprep.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeywordsSettings(OneHotSettings, ClipSettings):
    """Labelled clips to a spectrogram, a label and its one-hot form."""

    job = "keywords"
    formats = ("speech-commands", "huggingface", "datasets", "webdataset", "audacity", "folders", *TABLES)

    label_column: str | None = option(None, READING, f"A table's labels: {COLUMN}", metavar="COLUMN")
    label_pattern: str | None = option(
        None,
        READING,
        "Finds the label in a file's name (in its path, if the pattern has a /): the group named label, "
        "else the first. A group named speaker keeps speakers apart in --holdout",
        metavar="REGEX",
    )
    multi_label: str | None = option(
        None, GRAPH, "A cell holds several labels with this between them, or a list", metavar="SEPARATOR"
    )
    long_clips: str = option("trim", STORAGE, "What to do with a longer clip", choices=("trim", "window", "reject"))
    classes: Sequence[str] = option((), GRAPH, "Keep these labels, in this order", metavar="A,B")
    unknown: bool = option(False, GRAPH, "Put all other labels into the class _unknown_")
    unknown_share: float | None = option(
        None,
        DATA,
        "Drop clips of _unknown_ until it is at most this share of train",
        least=0.001,
        most=0.999,
        filters=True,
    )
    silence: bool = option(False, GRAPH, "Add the class _silence_, from windows of _background_noise_")

    def check(self) -> None:
        super().check()
        if self.unknown and not (self.classes or self.may_inherit()):
            raise UsageError("--unknown is for the labels that --classes leaves out. Give --classes too.")
        if self.unknown_share and not (self.unknown or self.may_inherit()):
            raise UsageError("--unknown-share thins the class that --unknown makes. Give both, or leave it out.")
        self._refuse_together("label_column", "label_pattern", "a label comes from one or the other")
        if self.multi_label == "" or any(self.multi_label and self.multi_label in name for name in self.classes):
            raise UsageError("--multi-label needs a separator that no class has in its name, such as ';'.")
        if self.multi_label and self.one_hot == "on-load":
            raise UsageError("With --multi-label the multi-hot target is all that is stored. Leave --one-hot out.")
        if len(set(self.classes)) < len(self.classes):
            raise UsageError("--classes names a label twice. Give each once.")
        try:
            re.compile(self.label_pattern or "")
        except re.error as error:
            raise UsageError(f"--label-pattern is no regular expression: {error}. Try '^([^_]+)_'.") from None
