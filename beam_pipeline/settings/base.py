"""What all jobs share."""

import dataclasses
import importlib.metadata
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from beam_pipeline.settings.options import (
    DATA,
    GRAPH,
    RUN,
    STORAGE,
    UserFunction,
    convert,
    default_of,
    flag,
    function_name,
    option,
)
from beam_pipeline.settings.splits import check_split_name, parse_input
from tpuprep.errors import UsageError, suggest
from tpuprep.manifest import TRAIN

READER_ENTRY_POINTS = "tpuprep.readers"
_FUNCTION = "FILE.py:NAME"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What all jobs share. A value may be given in its type, or as the text that its flag takes."""

    job: ClassVar[str]
    formats: ClassVar[tuple[str, ...]]

    input: Sequence[str] = option(
        (),
        DATA,
        "A corpus, local or on gs://; repeatable. The split is train unless named",
        metavar="[SPLIT=]PATH",
        repeated=True,
        path=True,
        of_one_run=True,
    )
    output: str = option("", RUN, "The dataset's folder, local or on gs://", metavar="DIR", path=True)
    format: str | None = option(None, DATA, "The corpus layout, where it is not detected", metavar="NAME")
    splits: Sequence[str] = option((), DATA, "Take only these of the corpus's own splits", metavar="A,B")
    holdout: dict[str, float] = option(
        {},
        DATA,
        "Carve splits out of train, by speaker or source sentence",
        metavar="NAME=SHARE,...",
        least=1e-9,
        most=1,
        fixed=True,
    )
    seed: int = option(0, DATA, "Fixes the order, the holdout and any sampling", least=0, most=2**32 - 1, fixed=True)
    num_shards: int | None = option(
        None, DATA, "Files for each split; by default from its size", least=1, most=99_999, of_one_run=True
    )
    compression: str = option("none", STORAGE, "Compression of the shards", choices=("none", "gzip"), fixed=True)
    max_reject_rate: float = option(
        0.05, RUN, "Fail when a split loses more than this share; filters that you set do not count", least=0, most=1
    )
    filter_eval: bool = option(False, DATA, "Apply length and quality filters to evaluation splits too", filters=True)
    reuse_transform: str | None = option(
        None, DATA, "Apply this earlier dataset's graph and settings", metavar="DIR", path=True, of_one_run=True
    )
    row_fn: UserFunction | None = option(
        None, DATA, "Your function from a row to a row, or to None to drop it; before the checks", metavar=_FUNCTION
    )
    input_fn: UserFunction | None = option(
        None, GRAPH, "Your TensorFlow function that changes the raw inputs, inside the graph", metavar=_FUNCTION
    )
    preprocessing_fn: UserFunction | None = option(
        None, GRAPH, "Your tf.Transform function from the inputs and outputs to more features", metavar=_FUNCTION
    )
    local_workers: int | None = option(None, RUN, "Workers of a local run; by default one for each core", least=1)
    overwrite: bool = option(False, RUN, "Replace the dataset in --output once the new one is ready")
    append: bool = option(False, RUN, "Add what the dataset in --output lacks, through its graph and settings")
    update: bool = option(False, RUN, "Make the dataset in --output match the corpus: add, replace and remove examples")
    max_remove_rate: float = option(
        0.25, RUN, "Stop an --update that would remove more than this share of the examples", least=0, most=1
    )
    wait: bool = option(True, RUN, "Follow the last Dataflow job to its end")

    def __new__(cls, **values: Any) -> Self:
        """Notes which settings were named. `dataclasses.replace` names them all, which tells nothing."""
        settings = super().__new__(cls)
        named = [name for name, value in values.items() if value is not None]
        vars(settings)["_named"] = frozenset(named if len(values) < len(dataclasses.fields(cls)) else ())
        return settings

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, convert(field, value))
        self.check()

    def given(self, name: str) -> bool:
        """Whether the user set this, if only to its default."""
        return name in vars(self)["_named"] or getattr(self, name) != default_of(self.__dataclass_fields__[name])

    def changed(self, **changes: Any) -> Self:
        """`dataclasses.replace`, without forgetting which settings were given."""
        settings = dataclasses.replace(self, **changes)
        vars(settings)["_named"] = vars(self)["_named"]
        return settings

    def check(self) -> None:
        """Refuses values that do not go together."""
        if self.format and self.format not in self.formats:
            known = [*self.formats, *sorted(importlib.metadata.entry_points(group=READER_ENTRY_POINTS).names)]
            if self.format not in known:
                hint = f"{suggest(self.format, known)} Give one of: {', '.join(known)}."
                raise UsageError(f"{self.job} has no --format {self.format!r}.{hint}")
        self._refuse_together("append", "overwrite", "the first keeps the dataset, and the second replaces it")
        self._refuse_together("update", "overwrite", "the first keeps the graph, and the second makes it again")
        self._refuse_together("append", "update", "the first only adds, and the second also replaces and removes")
        for text in self.input:
            parse_input(text)
        for name in self.holdout:
            check_split_name(name, "--holdout")
        if TRAIN in self.holdout or sum(self.holdout.values()) >= 1:
            raise UsageError("--holdout carves other splits out of train, so its shares must add up to less than 1.")

    def to_dict(self) -> dict[str, Any]:
        """What `dataset.json` records, and `--config` takes back: all that the dataset depends on."""
        fields = [field for field in dataclasses.fields(self) if field.metadata["option"].scope != RUN]
        values = {field.name: getattr(self, field.name) for field in fields}
        values |= {name: function_name(value) for name, value in values.items() if callable(value)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def input_paths(self) -> list[str]:
        """Every file and folder that is read as a corpus."""
        return [parse_input(text)[1] for text in self.input]

    def keeps_dataset(self) -> bool:
        """Whether the run changes the dataset that is there, and does not make a new one."""
        return self.append or self.update

    def may_inherit(self) -> bool:
        """Whether settings that are missing may yet come from an earlier dataset."""
        return bool(self.reuse_transform or self.keeps_dataset())

    def _check_buckets(self) -> None:
        """For a job that has them."""
        self._refuse_together("buckets", "bucket_boundaries", "the first asks for the second to be chosen")
        if list(boundaries := vars(self)["bucket_boundaries"]) != sorted(set(boundaries)):
            raise UsageError("--bucket-boundaries must rise, as in 32,64,128.")

    def _refuse_together(self, first: str, second: str, why: str) -> None:
        if getattr(self, first) and getattr(self, second):
            raise UsageError(f"{flag(first)} and {flag(second)} do not go together: {why}.")


def is_built_in(layout: str | None, formats: Sequence[str]) -> bool:
    """An installed reader keeps its name even where tpuprep has a layout of that name, which may be the newer."""
    return layout in formats and layout not in importlib.metadata.entry_points(group=READER_ENTRY_POINTS).names


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneHotSettings(Settings):
    one_hot: str | None = option(
        None,
        GRAPH,
        "Where one-hot targets are made; labels are stored, sequences are not",
        choices=("stored", "on-load"),
    )
