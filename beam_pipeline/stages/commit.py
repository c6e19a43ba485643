"""Committing: the build replaces whatever dataset was there. Every step may be repeated after a crash."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam

from beam_pipeline import losses, storage
from beam_pipeline.build import Build
from beam_pipeline.describe import describe, file_entry
from beam_pipeline.output import listed_files, read_manifest
from beam_pipeline.report.page import render
from beam_pipeline.stages.steps import step
from beam_pipeline.stages.write import Receipt
from beam_pipeline.survey import Survey
from tpuprep.errors import TpuprepError
from tpuprep.manifest import MANIFEST, REJECTS, REPORT, STAGING


def commit(receipts: beam.PCollection, graph: beam.PCollection, build: Any) -> beam.PCollection:
    return graph | step("Commit", _commit, beam.pvalue.AsIter(receipts), build)


def _commit(graph: Mapping[str, Any], receipts: Iterable[Receipt], build: Build) -> Iterator[str]:
    output = build.workspace.output
    # A second attempt finds the first one's plan, or finds that the build has gone into place.
    if not finish_commit(output) and storage.stat(build.graph_record):
        _plan(graph, sorted(receipts, key=lambda receipt: receipt.slot), build)
        finish_commit(output)
    if (read_manifest(output) or {}).get("fingerprint") != build.fingerprint:
        raise TpuprepError(f"Another run has changed {output} under this one. Let it end, and repeat the command.")
    yield output


def _plan(graph: Mapping[str, Any], receipts: list[Receipt], build: Build) -> None:
    output, survey = build.workspace.output, Survey.load(build.workspace)
    manifest, sources = describe(build, graph, survey.tally, receipts)
    rejects = survey.rejects + [receipt.rejects for receipt in receipts if receipt.rejects]
    losses.check(build.job, manifest["splits"], rejects, build.workspace)

    losses.gather(rejects, f"{build.folder}/{REJECTS}", build.workspace)
    storage.write(f"{build.folder}/{REPORT}", render(manifest, build.folder, sources).encode())
    manifest["files"] = [*graph["files"], file_entry(build.folder, REJECTS), file_entry(build.folder, REPORT)]
    moves = {
        file["path"]: f"{build.folder}/{sources.get(file['path'], file['path'])}" for file in listed_files(manifest)
    }

    old = read_manifest(output)
    owned = {file["path"] for file in listed_files(old)} if old else set()
    others = [f"{output}/{path}" for path in sorted(moves.keys() - owned)]
    if taken := [entry.path for entry in storage.each(storage.stat, others, storage.is_remote(output)) if entry]:
        raise TpuprepError(f"{taken[0]} is in the way, and tpuprep did not write it. Move it, and repeat the command.")
    plan = {
        "manifest": json.dumps(manifest, indent=1) + "\n",
        "moves": {path: source.removeprefix(f"{output}/") for path, source in moves.items()},
        "remove": sorted(owned - moves.keys()),
    }
    storage.write(_plan_path(output), json.dumps(plan).encode())


def _plan_path(output: str) -> str:
    return f"{output}/{STAGING}/commit.json"


def finish_commit(output: str) -> bool:
    """Carries out the plan of a commit, if there is one."""
    if not storage.stat(_plan_path(output)):
        return False
    plan, remote = json.loads(storage.read(_plan_path(output))), storage.is_remote(output)

    def move(path: str) -> None:
        try:
            storage.move(f"{output}/{plan['moves'][path]}", f"{output}/{path}")
        except FileNotFoundError:  # It was moved before the crash.
            if not storage.stat(f"{output}/{path}"):
                raise

    storage.remove(f"{output}/{MANIFEST}")
    storage.each(lambda path: storage.remove(f"{output}/{path}"), plan["remove"], remote)
    storage.each(move, plan["moves"], remote)
    for folder in sorted({storage.parent_of(path) for path in plan["remove"]} - {""}, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(f"{output}/{folder}")  # Only if it is empty.
    storage.write(f"{output}/{STAGING}/{MANIFEST}", plan["manifest"].encode())
    storage.move(f"{output}/{STAGING}/{MANIFEST}", f"{output}/{MANIFEST}")
    storage.remove_tree(f"{output}/{STAGING}/builds")
    storage.remove(_plan_path(output))
    storage.remove_tree(f"{output}/{STAGING}")
    return True
