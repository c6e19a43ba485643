"""From the resolved settings to a job and its readers. After this, nothing is handed the settings as a whole."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.batches import next_batch
from beam_pipeline.jobs.catalog import CatalogFormat
from beam_pipeline.jobs.fields.kept import Kept
from beam_pipeline.jobs.job import Job, ShardOptions, SplitRules
from beam_pipeline.jobs.kinds import KINDS
from beam_pipeline.jobs.resolved import Resolved
from beam_pipeline.jobs.setup import Assembly, Setup
from beam_pipeline.jobs.steps.base import schema_of
from beam_pipeline.jobs.steps.changing import with_change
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
from beam_pipeline.settings.splits import parse_input
from beam_pipeline.settings.tables import TableSettings
from tpuprep.errors import UsageError
from tpuprep.manifest import RESERVED_FEATURES


class Plan(NamedTuple):
    job: Job
    readers: list[Reader]


def plan(
    resolved: Resolved,
    unpacked: Mapping[str, str] | None = None,
    scratch: str | None = None,
    layout: type[Reader] | None = None,
    copied: str | None = None,
) -> Plan:
    """Opens the inputs.

    `unpacked` gives the path that stands for each one in an archive, and `layout` reads them all. `scratch` and
    `copied` are the workspace's folders.
    """
    settings, model, kind, unpacked = resolved.settings, resolved.model, KINDS[resolved.settings.job], unpacked or {}
    warnings = inputs.check_input_names(settings)
    options = inputs.reading_options(settings, kind, unpacked)
    readers = inputs.open_readers(settings, kind, resolved.earlier, unpacked, layout)
    warnings += inputs.check_flags_are_obeyed(settings, readers)
    warnings += [warning for reader in readers for warning in reader.warnings]
    setup = _setup(resolved, readers, options, scratch)
    assembly = kind.assemble(settings, setup)
    fields, steps = (*assembly.fields, *_kept_fields(setup, assembly)), tuple(filter(None, assembly.steps))
    of_fields = {name: dtype for field in fields for name, dtype in field.columns.items()}
    schema = schema_of(COMMON_COLUMNS | of_fields, steps)
    has_scores = setup.change == "score" or bool(setup.change and setup.earlier and "scores" in setup.earlier.manifest)
    catalog = CatalogFormat.of(schema, fields, setup.kept, has_scores)
    if setup.earlier and setup.change:
        schema = pa.schema({**dict(zip(schema.names, schema.types, strict=True)), **catalog.held_columns})
        steps = with_change(steps, catalog.identity, setup.change == "update", next_batch(setup.earlier.manifest))
    row_fn = resolved.code.get("row_fn")
    reading = RowReading(
        schema=schema,
        wanted=settings.splits,
        blanked=["speaker"] if columns.is_off(options.columns.get("speaker")) else [],
        copied=copied,
        edit=RowFunction(row_fn, kind.row_keys, assembly.shapes) if row_fn else None,
    )
    job = Job(
        name=settings.job,
        fields=fields,
        steps=steps,
        catalog=catalog,
        rows_in_memory=assembly.rows_in_memory,
        leak_check=assembly.leak_check,
        inspection=assembly.inspection,
        reading=reading,
        graph_functions=setup.functions,
        split_rules=_split_rules(settings, assembly),
        shards=ShardOptions(settings.compression, settings.num_shards, assembly.pack, vars(settings).get("store")),
        seed=settings.seed,
        earlier=resolved.earlier,
        model=model,
        settings=settings.to_dict(),
        command=command_of(resolved.given),
        settings_digest=resolved.digest,
        file_digests=[*assembly.file_digests, *([model.files.digest()] if model else [])],
        padding_advice=assembly.padding_advice,
        warnings=[*warnings, *assembly.warnings, *(model.warnings if model else ())],
    )
    return Plan(job, readers)


def _setup(resolved: Resolved, readers: list[Reader], options: ReadingOptions, scratch: str | None) -> Setup:
    settings, given = resolved.settings, resolved.given
    words = {field: ROLES[field].word if field in ROLES else field for field in options.row_keys}
    obeyed = {name for reader in readers for name in reader.obeys}
    inherited = resolved.earlier.reading if resolved.earlier else {}
    return Setup(
        readers=readers,
        earlier=resolved.earlier,
        model=resolved.model,
        functions=GraphFunctions(resolved.code.get("input_fn"), resolved.code.get("preprocessing_fn")),
        encodings=options.tables.encodings,
        chosen={field.name for field in dataclasses.fields(given) if given.given(field.name)},
        open_columns={
            field: columns.option_for(word)
            for field, word in words.items()
            if f"{word}_column" in obeyed - inherited.keys() and word not in options.columns
        },
        kept=settings.kept_columns() if isinstance(settings, TableSettings) else {},
        waveforms=[field.replace("audio", "waveform") for field in options.row_keys if field.endswith("audio")],
        filter_eval=settings.filter_eval,
        findings=isinstance(settings, FindingSettings) and settings.findings,
        scratch=scratch,
    )


def _split_rules(settings: Settings, assembly: Assembly) -> SplitRules:
    given = [parse_input(text) for text in settings.input]
    return SplitRules(
        input_paths=[path for _, path in given],
        named=[split for split, _ in given if split],
        wanted=settings.splits,
        holdout=settings.holdout,
        max_reject_rate=settings.max_reject_rate,
        max_remove_rate=settings.max_remove_rate,
        filter_eval=settings.filter_eval,
        cuts_overlong=assembly.cuts_overlong,
    )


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
