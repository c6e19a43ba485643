"""A dataset's batches, which are the runs that have read a corpus into it, and the settings that the next one takes."""

import dataclasses
import shlex
from typing import Any

from beam_pipeline.settings import Settings
from beam_pipeline.settings.base import is_built_in
from beam_pipeline.settings.options import Scope, convert, flag, is_function
from tpuprep.errors import UsageError
from tpuprep.manifest import Manifest

IN_THE_GRAPH = ("input_fn", "preprocessing_fn", "reuse_transform")


def batches_of(manifest: Manifest) -> dict[int, dict[str, Any]]:
    """The settings of each batch that has examples to its name, by its number. An update takes over all before it."""
    batches = {0: manifest["settings"]}
    for number, entry in enumerate(manifest.get("appends", ()), 1):
        batches = {} if entry.get("update") else batches
        batches[number] = manifest["settings"] | entry["settings"]
    return batches


def next_batch(manifest: Manifest | None) -> int:
    return len(manifest.get("appends", ())) + 1 if manifest else 0


def settings_before(settings: Settings, manifest: Manifest) -> dict[str, Any]:
    """Those of the last batch that has read one of these inputs, or else of the first."""
    batches = list(batches_of(manifest).values())
    same = [batch for batch in batches if set(batch["input"]) & set(settings.input)]
    return type(settings)().to_dict() | (same[-1] if same else batches[0])  # An earlier release had fewer settings.


def for_next_batch(settings: Settings, manifest: Manifest) -> Settings:
    """Settings that reuse the dataset's own graph. The command that made it may be repeated as it was."""
    fields, ours, before = settings.__dataclass_fields__, settings.to_dict(), settings_before(settings, manifest)
    options = {field.name: field.metadata["option"] for field in dataclasses.fields(settings)}
    _check_row_function(settings, manifest, before)
    first = type(settings)().to_dict() | manifest["settings"]
    for name in (name for name, option in options.items() if option.fixed or name in IN_THE_GRAPH):
        if settings.given(name) and ours[name] != first[name]:
            raise _contradiction(settings, name, first[name])

    names = [name for name, option in options.items() if option.fixed or option.filters] + _of_reading(settings, before)
    changes = {name: convert(fields[name], before[name]) for name in names if not settings.given(name)}
    changes |= dict.fromkeys(IN_THE_GRAPH) | _buckets(settings, manifest["buckets"] or [])
    return settings.changed(**changes | {"reuse_transform": settings.output})


def _check_row_function(settings: Settings, manifest: Manifest, before: dict[str, Any]) -> None:
    batches = list(batches_of(manifest).values())
    for batch in batches if settings.update else [before, batches[0]]:
        if batch.get("row_fn") and settings.input and not settings.row_fn:
            raise UsageError(
                f"{settings.output} was made with a --row-fn, and naming it in dataset.json does not run it. "
                f"Give it again: --row-fn {shlex.quote(batch['row_fn'])}."
            )


def _of_reading(settings: Settings, before: dict[str, Any]) -> list[str]:
    """The settings that say how these inputs were read the last time, if one of them has been."""
    if not set(before["input"]) & set(settings.input):
        return []
    names = [
        field.name
        for field in dataclasses.fields(settings)
        if field.metadata["option"].scope == Scope.DATA
        and not (is_function(field) or field.metadata["option"].of_one_run)
    ]
    if before["input"] == list(settings.input):
        names += [name for name in ("target", "languages") if name in before]
    if not is_built_in(before["format"], settings.formats):  # Another package's code runs only at the user's word.
        names.remove("format")
    return names


def _buckets(settings: Settings, lengths: list[int]) -> dict[str, Any]:
    if "buckets" not in (values := vars(settings)):
        return {}
    if values["buckets"] and not 0 < len(lengths) <= values["buckets"]:
        raise _contradiction(settings, "buckets", len(lengths))
    if (asked := values["bucket_boundaries"]) and (
        not lengths or [n for n in asked if n < lengths[-1]] != lengths[:-1]
    ):
        raise _contradiction(settings, "bucket_boundaries", lengths)
    return {"buckets": None, "bucket_boundaries": lengths}


def _contradiction(settings: Settings, name: str, before: Any) -> UsageError:
    return UsageError(
        f"{flag(name)} is {settings.to_dict()[name]}, but {settings.output} was made with "
        f"{'none' if before in (None, {}, []) else before}. Leave it out, or make the dataset again with --overwrite."
    )
