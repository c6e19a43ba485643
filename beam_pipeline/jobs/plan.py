"""From the settings to a job and its readers. After this, nothing is handed the settings as a whole."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from beam_pipeline.files import storage
from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.fields.kept import Kept
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.job import Job, ShardOptions, SplitRules
from beam_pipeline.jobs.kinds import KINDS
from beam_pipeline.jobs.pretrained.choice import open_model
from beam_pipeline.jobs.pretrained.files import is_path
from beam_pipeline.jobs.reuse import with_earlier
from beam_pipeline.jobs.setup import Assembly, Setup
from beam_pipeline.jobs.user.code import UserCode
from beam_pipeline.jobs.user.graph import GraphFunctions
from beam_pipeline.jobs.user.rows import RowFunction
from beam_pipeline.readers.audio.roles import ROLES
from beam_pipeline.readers.base import Reader, ReadingOptions
from beam_pipeline.readers.rows import RowReading
from beam_pipeline.readers.tables import columns
from beam_pipeline.rows.table import COMMON_COLUMNS
from beam_pipeline.settings import Settings
from beam_pipeline.settings.command import command_of
from beam_pipeline.settings.findings import FindingSettings
from beam_pipeline.settings.options import flag, is_function
from beam_pipeline.settings.splits import parse_input
from beam_pipeline.settings.tables import TableSettings
from beam_pipeline.settings.text import TextSettings
from tpuprep.errors import UsageError, counted
from tpuprep.manifest import RESERVED_FEATURES

_WARNINGS_OF_AN_INPUT = 3


class Plan(NamedTuple):
    job: Job
    readers: list[Reader]


class Request:
    """What the user has asked for: the settings with absolute paths, any reused dataset or model, and their code."""

    def __init__(self, given: Settings) -> None:
        self._given = with_absolute_paths(given)
        self.settings, self._earlier = with_earlier(self._given)
        inputs.check_paths(self.settings)
        named = [field.name for field in dataclasses.fields(self.settings) if is_function(field)]
        self._code = {
            name: UserCode.load(flag(name), value) for name in named if (value := getattr(self.settings, name))
        }
        self.digest, self._model = self._digest(), None
        if isinstance(self.settings, TextSettings) and self.settings.model:
            self._model = open_model(self.settings, self._earlier)
            self.settings = self._model.completed(self.settings)

    def _digest(self) -> str:
        """Settings at their defaults are left out, so that a release with a new option still knows an old run."""
        defaults = type(self.settings)().to_dict()
        changed = {name: value for name, value in self.settings.to_dict().items() if value != defaults[name]}
        return digest_of([self.settings.job, changed | {name: code.digest for name, code in self._code.items()}])

    def plan(
        self,
        unpacked: Mapping[str, str] | None = None,
        scratch: str | None = None,
        layout: type[Reader] | None = None,
        copied: str | None = None,
    ) -> Plan:
        """Opens the inputs.

        `unpacked` gives the path that stands for each one in an archive, and `layout` reads them all. `scratch` and
        `copied` are the workspace's folders.
        """
        settings, kind, unpacked = self.settings, KINDS[self.settings.job], unpacked or {}
        warnings = inputs.check_input_names(settings)
        options = inputs.reading_options(settings, kind, unpacked)
        readers = inputs.open_readers(settings, kind, self._earlier, unpacked, layout)
        warnings += inputs.check_flags_are_obeyed(settings, readers)
        setup = self._setup(readers, options, scratch)
        assembly = kind.assemble(settings, setup)
        fields = (*assembly.fields, *_kept_fields(setup, assembly))
        all_columns = COMMON_COLUMNS | {name: dtype for field in fields for name, dtype in field.columns.items()}
        inspection = self._inspection(assembly)
        all_columns |= {**assembly.comparison.columns, **(inspection.columns if inspection else {})}
        row_fn = self._code.get("row_fn")
        reading = RowReading(
            schema=pa.schema(all_columns),
            wanted=settings.splits,
            blanked=["speaker"] if columns.is_off(options.columns.get("speaker")) else [],
            copied=copied,
            edit=RowFunction(row_fn, kind.row_keys, assembly.shapes) if row_fn else None,
        )
        job = Job(
            name=settings.job,
            fields=fields,
            comparison=assembly.comparison,
            inspection=inspection,
            reading=reading,
            graph_functions=setup.functions,
            split_rules=self._split_rules(assembly),
            shards=ShardOptions(settings.compression, settings.num_shards, assembly.pack, vars(settings).get("store")),
            seed=settings.seed,
            earlier=self._earlier,
            model=self._model,
            settings=settings.to_dict(),
            command=command_of(self._given),
            settings_digest=self.digest,
            file_digests=[*assembly.file_digests, *([self._model.files.digest()] if self._model else [])],
            padding_advice=assembly.padding_advice,
            warnings=[
                *warnings,
                *(warning for reader in readers for warning in _first_warnings(reader)),
                *assembly.warnings,
                *(self._model.warnings if self._model else ()),
            ],
        )
        return Plan(job, readers)

    def _inspection(self, assembly: Assembly) -> Inspection | None:
        if not isinstance(settings := self.settings, FindingSettings):
            return None
        return Inspection(
            assembly.inspectors if settings.findings else (), settings.drop_findings, settings.filter_eval
        )

    def _setup(self, readers: list[Reader], options: ReadingOptions, scratch: str | None) -> Setup:
        words = {field: ROLES[field].word if field in ROLES else field for field in options.row_keys}
        obeyed = {name for reader in readers for name in reader.obeys}
        inherited = self._earlier.reading if self._earlier else {}
        return Setup(
            readers=readers,
            earlier=self._earlier,
            model=self._model,
            functions=GraphFunctions(self._code.get("input_fn"), self._code.get("preprocessing_fn")),
            encodings=options.tables.encodings,
            chosen={field.name for field in dataclasses.fields(self._given) if self._given.given(field.name)},
            open_columns={
                field: columns.option_for(word)
                for field, word in words.items()
                if f"{word}_column" in obeyed - inherited.keys() and word not in options.columns
            },
            kept=self.settings.kept_columns() if isinstance(self.settings, TableSettings) else {},
            waveforms=[field.replace("audio", "waveform") for field in options.row_keys if field.endswith("audio")],
            filter_eval=self.settings.filter_eval,
            findings=isinstance(self.settings, FindingSettings) and self.settings.findings,
            scratch=scratch,
        )

    def _split_rules(self, assembly: Assembly) -> SplitRules:
        settings, given = self.settings, [parse_input(text) for text in self.settings.input]
        return SplitRules(
            input_paths=[path for _, path in given],
            named=[split for split, _ in given if split],
            wanted=settings.splits,
            holdout=settings.holdout,
            max_reject_rate=settings.max_reject_rate,
            filter_eval=settings.filter_eval,
            cuts_overlong=assembly.cuts_overlong,
        )


def _first_warnings(reader: Reader) -> list[str]:
    """A folder of many tables may have the same thing to say of each."""
    shown, more = reader.warnings[:_WARNINGS_OF_AN_INPUT], len(reader.warnings) - _WARNINGS_OF_AN_INPUT
    return [*shown, f"{reader.input.path} gives {counted(more, 'more warning')}."] if more > 0 else shown


def _kept_fields(setup: Setup, assembly: Assembly) -> list[Kept]:
    for name, kind in setup.kept.items():
        # The loader knows the vocabularies of these three names as those of a model's labels and texts.
        if name in (*RESERVED_FEATURES, *assembly.features) or (
            kind == "label" and name in ("label", "source", "target")
        ):
            raise UsageError(
                f"--keep {name}: the dataset has a {name} of its own. Give the column another name with --row-fn."
            )
    return [Kept(name, kind, setup) for name, kind in setup.kept.items()]


def with_absolute_paths(settings: Settings) -> Settings:
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        declared, value = field.metadata["option"], getattr(settings, field.name)
        if is_function(field) and isinstance(value, str) and value.rpartition(":")[0].endswith(".py"):
            changes[field.name] = os.path.abspath(os.path.expanduser(value))
        elif value and (declared.path or (field.name == "model" and is_path(value))):
            changes[field.name] = (
                [_absolute(text, declared.metavar) for text in value] if declared.repeated else storage.absolute(value)
            )
    return settings.changed(**changes)


def _absolute(text: str, form: str) -> str:
    """One item of a list whose form is PATH=NAME or [SPLIT=]PATH."""
    if form.startswith("PATH="):
        path, _, name = text.rpartition("=")
        return f"{storage.absolute(path)}={name}"
    split, path = parse_input(text)
    return f"{split + '=' if split else ''}{storage.absolute(path)}"


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
