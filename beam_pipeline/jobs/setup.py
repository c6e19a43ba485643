"""What a job's file is given, and what it gives back. `plan.py` does the rest."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from beam_pipeline.files.text import Encodings
from beam_pipeline.jobs.base import Field, LeakCheck
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.reuse import Change, Earlier
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.user.cleaning import TextsOfColumn, texts_of_column
from beam_pipeline.jobs.user.graph import GraphFunctions
from beam_pipeline.readers.base import Reader
from beam_pipeline.settings import Settings

S = TypeVar("S", bound=Settings)


@dataclasses.dataclass(frozen=True)
class Setup:
    """What the fields of any job may need, beside the job's own settings.

    Attributes:
        readers: One for each input, opened.
        earlier: The dataset whose graph is reused.
        model: The pretrained model that the data is for.
        chosen: The settings that the user gave for this run, as against a default or an earlier run's value.
        open_columns: For each field whose column a reader picked by itself, the flag that would name it.
        kept: The kind of each column of `--keep`, by its name.
        waveforms: The names of the graph's inputs that are audio.
        findings: Whether the run looks for any.
        scratch: A folder for this run's own files, which every worker sees.
    """

    readers: Sequence[Reader]
    earlier: Earlier | None
    model: Model | None
    functions: GraphFunctions
    encodings: Encodings
    chosen: Collection[str]
    open_columns: Mapping[str, str]
    kept: Mapping[str, str]
    waveforms: Sequence[str]
    filter_eval: bool
    findings: bool
    scratch: str | None

    @property
    def tags(self) -> list[str]:
        return [reader.input.tag for reader in self.readers]

    @property
    def change(self) -> Change | None:
        return self.earlier.change if self.earlier else None

    def chose(self, setting: str) -> bool:
        return setting in self.chosen

    def fixed_by(self, setting: str) -> str | None:
        """What leaves the user no choice in a setting, if anything does."""
        if self.earlier:
            return "the reused graph"
        return "the model" if self.model and setting in self.model.fixed else None

    def texts_of_column(self, columns: Sequence[str]) -> TextsOfColumn:
        return texts_of_column(columns, self.kept, self.waveforms, self.functions, self.earlier)


class Assembly(NamedTuple):
    """What is particular to one job.

    Attributes:
        steps: What indexing does to its rows, in order. None stands for one that these settings leave out.
        inspection: What looks for its findings.
        rows_in_memory: About how many of its rows a worker can hold at once.
        features: The names that its graph and its loader use, which `--keep` therefore cannot.
        padding_advice: The option that would leave less padding.
        pack: Whether several training examples go into one record.
        cuts_overlong: Whether a training example that is too long is cut, and not dropped.
        file_digests: Stand for the files that its settings name.
        shapes: For `--row-fn`, the shape of each column that holds arrays.
    """

    fields: Sequence[Field]
    steps: Sequence[Step | None]
    leak_check: LeakCheck = LeakCheck()
    inspection: Inspection | None = None
    rows_in_memory: int = Step.rows_at_once
    features: Collection[str] = ()
    padding_advice: str = ""
    pack: bool = False
    cuts_overlong: bool = False
    file_digests: Sequence[str] = ()
    warnings: Sequence[str] = ()
    shapes: Mapping[str, tuple[int, ...]] = {}


@dataclasses.dataclass(frozen=True)
class JobKind(Generic[S]):
    """One job, as `kinds.py` lists it.

    Attributes:
        readers: Its layouts. The first that recognises an input reads it, so the most general comes last.
            That one also takes a `--format` that is a kind of table, such as csv.
        row_keys: What a reader must give for each example, such as ("audio", "label").
        assemble: Puts the job together from its settings.
        implied: The settings whose defaults depend on others, with those defaults.
    """

    readers: Sequence[type[Reader]]
    row_keys: tuple[str, ...]
    assemble: Callable[[S, Setup], Assembly]
    implied: Callable[[S], dict[str, Any]] = lambda settings: {}
