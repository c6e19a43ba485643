"""Aligned arrays."""

import math

import numpy as np

from beam_pipeline.jobs.fields.array import DTYPES, Array
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.holdout import Holdout
from beam_pipeline.jobs.steps.values import CheckArray
from beam_pipeline.readers.arrays.aligned import Npy, Npz, column_of
from beam_pipeline.readers.arrays.npy import Header
from beam_pipeline.settings import ArraysSettings
from tpuprep.errors import TpuprepError, UsageError, suggest
from tpuprep.manifest import Manifest
from transforms.recipe import graph_inputs

_VALUES_IN_A_GROUP = 16_000_000


def assemble(settings: ArraysSettings, setup: Setup) -> Assembly:
    groups = [group for reader in setup.readers if isinstance(reader, Npy) for group in reader.groups.items()]
    if setup.earlier and not groups:
        groups = [(setup.earlier.directory, _headers_of(setup.earlier.manifest))]
    if not groups:
        raise UsageError("The arrays job learns its shapes from --input. Give one.")
    (first, headers), *others = groups
    for path, other_headers in others:
        if _summary(other_headers) != _summary(headers):
            raise TpuprepError(
                f"{first} has {_summary(headers)}, but {path} has {_summary(other_headers)}. "
                "Give every input the same names, kinds and row shapes."
            )
    for name in settings.one_hot_of:
        _check_one_hot(name, headers)
    fields = [Array(name, header, settings.one_hot_of.get(name), settings.one_hot) for name, header in headers.items()]
    if setup.earlier and (before := setup.earlier.manifest["graph"]["inputs"]) != graph_inputs(
        [f.step for f in fields]
    ):
        wanted = ", ".join(f"{name} {info['dtype']} {info['shape']}" for name, info in before.items())
        raise TpuprepError(f"{first} has {_summary(headers)}, but the reused transform takes {wanted}.")
    shapes = {column_of(name): header.shape[1:] for name, header in headers.items()}
    rows_in_memory = min(Step.rows_at_once, _VALUES_IN_A_GROUP // sum(map(math.prod, shapes.values())) + 1)
    steps = [Holdout(settings), *map(CheckArray, fields), NoteContent(fields)]
    return Assembly(fields, steps, rows_in_memory=rows_in_memory, shapes=shapes)


def _headers_of(manifest: Manifest) -> dict[str, Header]:
    """For a run that reads no arrays: those that a dataset's graph takes."""
    headers = {}
    for name, given in manifest["graph"]["inputs"].items():
        dtype = "bool" if manifest["features"][name].get("bool") else given["dtype"].replace("string", "bytes")
        headers[name] = Header(name, (0, *given["shape"]), np.dtype(dtype), column_major=False, offset=0)
    return headers


def _summary(headers: dict[str, Header]) -> str:
    return ", ".join(f"{name} {DTYPES[h.dtype.kind]} {list(h.shape[1:])}" for name, h in headers.items())


def _check_one_hot(name: str, headers: dict[str, Header]) -> None:
    if name not in headers:
        raise UsageError(f"--one-hot-of names {name!r}, and there is no such array.{suggest(name, headers)}")
    if headers[name].dtype.kind not in "iu":
        raise UsageError(f"--one-hot-of needs integers, and {name} is {headers[name].dtype}. Convert it.")
    if f"{name}_one_hot" in headers:
        raise UsageError(f"--one-hot-of {name} would replace the array {name}_one_hot. Rename that array.")


KIND = JobKind((Npz, Npy), (), assemble)
