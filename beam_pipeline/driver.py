"""A whole run, from top to bottom: unpack, index, then analyse, write and commit, on whichever runner.

This runs on the launcher, which is the process that the user started. It builds the pipelines, and workers run them.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence

import tpuprep
from beam_pipeline.dataset import changes, resume, staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.commit import is_as_before
from beam_pipeline.dataset.describe import unused_in
from beam_pipeline.dataset.moves import finish_commit
from beam_pipeline.dataset.output import existing_dataset, locked
from beam_pipeline.dataset.rejects import listed_at
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.manifests import read_manifest
from beam_pipeline.jobs.inputs import archive_paths
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.plan import Plan, plan
from beam_pipeline.jobs.resolved import Resolved, resolve, with_absolute_paths
from beam_pipeline.readers.base import Reader
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.choice import choose_runner
from beam_pipeline.settings import Settings
from beam_pipeline.stages.index import IndexRows
from beam_pipeline.stages.read import ReadInputs
from beam_pipeline.stages.unpack import UnpackArchives, unpacked_paths
from beam_pipeline.stages.write import WriteBuild
from tpuprep.errors import TpuprepError, UsageError, counted
from tpuprep.manifest import Manifest, has_catalog, removed_examples, unused_lines


def run(settings: Settings, beam_args: Sequence[str] = ()) -> Manifest | None:
    """Makes the dataset, and returns its parsed `dataset.json`.

    `beam_args` are Beam's own flags, such as ["--runner", "DataflowRunner", ...].
    With `wait=False` on Dataflow it returns None, once the last job is submitted.
    """
    return watched_run(settings, beam_args, Watcher())


def watched_run(
    settings: Settings, beam_args: Sequence[str], watcher: Watcher, fork: bool = False, only_plans: bool = False
) -> Manifest | None:
    """`fork` is for a process that is ours alone, and in which TensorFlow has not yet run anything.

    With `only_plans`, an update ends once it has said what it would do.
    """
    if not (settings.input and settings.output):
        raise UsageError("A run needs --input and --output. Give both.")
    settings = with_absolute_paths(settings)
    with choose_runner(settings, beam_args, watcher, fork) as runner:
        resolved = None if settings.keeps_dataset() else resolve(settings)
        with working_in(settings.output, runner) as (workspace, interrupted):
            resolved = resolved or resolve(settings)  # A change starts from the dataset as it is under the lock.
            if interrupted and resolved.settings.keeps_dataset():
                watcher.say("The interrupted commit is finished.")
            return _run(resolved, interrupted, workspace, runner, watcher, only_plans)


@contextlib.contextmanager
def working_in(output: str, runner: Runner) -> Iterator[tuple[Workspace, bool]]:
    """Locks the folder. It gives the run's workspace, and whether an interrupted commit had to be finished first."""
    with locked(output):
        interrupted, workspace = finish_commit(output), runner.workspace(output, uuid.uuid4().hex[:12])
        try:
            yield workspace, interrupted
        except TpuprepError as error:
            runner.clean_up(workspace)
            raise type(error)(*(workspace.shown(str(line)) for line in error.args)) from None


def open_corpus(resolved: Resolved, workspace: Workspace, runner: Runner) -> Plan:
    unpacked = unpacked_paths(
        archive_paths(resolved.settings),
        workspace,
        lambda packed: runner.run("unpack", UnpackArchives(packed, workspace), workspace),
    )
    return plan(resolved, unpacked, workspace.scratch, copied=workspace.copied)


def index(job: Job, readers: Sequence[Reader], workspace: Workspace, runner: Runner) -> Survey:
    runner.run("index", ReadInputs(job.reading, readers, workspace) | IndexRows(job, readers, workspace), workspace)
    return Survey.load(workspace)


def write(build: Build, survey: Survey, runner: Runner, watcher: Watcher) -> Manifest | None:
    """Gives the manifest, unless the last job was left running."""
    workspace, build = build.workspace, resume.past_mended_rejects(build, survey)
    if runner.is_local and not storage.is_remote(workspace.output):
        for finding in resume.remove_stale(build):
            watcher.say(finding)
    stages = WriteBuild(build, runner.transform_folder(workspace))
    finished = runner.run("write", stages, workspace, total=survey.counts.examples.total(), last=True)
    return read_manifest(workspace.output) if finished else None


def _run(
    resolved: Resolved, interrupted: bool, workspace: Workspace, runner: Runner, watcher: Watcher, only_plans: bool
) -> Manifest | None:
    output, overwrite = workspace.output, resolved.settings.overwrite
    old = None if resolved.settings.keeps_dataset() else existing_dataset(output)
    if old and not overwrite and (old.get("appends") or old.get("removals")):
        raise TpuprepError(
            f"{output} has been appended to, updated or removed from. Pass --update to make it match this input, "
            "--append to add to it, or --overwrite to replace it."
        )
    if old and not overwrite and old.get("settings_digest") != resolved.digest:
        raise TpuprepError(
            f"{output} holds a dataset made with other settings or code. "
            "Pass --overwrite, --update or --append, or use another --output."
        )
    runner.clean_up(workspace)

    job, readers = open_corpus(resolved, workspace, runner)
    for reader in readers:
        runner.check_reachable(reader.sample_files())
        watcher.say(workspace.shown(f"{reader.input.path}: {reader.describe()}"))
    survey = index(job, readers, workspace, runner)
    if job.changed:
        return _change(job.changed, job, survey, workspace, runner, watcher, only_plans)

    build = Build.begin(job, workspace, survey)
    if old and (cause := resume.why_outdated(old, build, survey, overwrite)) is None:
        staging.clear_all(output)
        _say_up_to_date(old, interrupted, survey, workspace, watcher)
        return old
    if old and not overwrite:
        update = "--update to write only what differs, " * has_catalog(old)
        raise TpuprepError(
            f"{cause}. Pass {update}--overwrite to make the dataset again, or --append to add what is new."
        )
    if old and (removed := removed_examples(old)):
        watcher.say(
            f"Warning: {counted(removed, 'example')} had been removed from {output}. A new dataset does not know that, "
            "and has those that are still in the corpus."
        )
    return write(build, survey, runner, watcher)


def _change(
    old: Manifest, job: Job, survey: Survey, workspace: Workspace, runner: Runner, watcher: Watcher, only_plans: bool
) -> Manifest | None:
    """The rest of an append or an update."""
    for line in [
        *(changes.plan_of_update(survey) if job.change == "update" else ()),
        *changes.kept_out(survey.changes),
    ]:
        watcher.say(line)
    build = Build.begin(job, workspace, survey)
    manifest: Manifest | None = old
    if only_plans:
        staging.clear_all(workspace.output)
        watcher.say("Nothing was written.")
        return old
    if survey.counts.examples or not is_as_before(old, survey, listed_at(workspace) if survey.rejects else None):
        manifest = write(build, survey, runner, watcher)
    else:
        staging.clear_all(workspace.output)
    for line in changes.outcome(old, manifest, job, survey.changes) if manifest else ():
        watcher.say(workspace.shown(line))
    return manifest


def _say_up_to_date(old: Manifest, interrupted: bool, survey: Survey, workspace: Workspace, watcher: Watcher) -> None:
    done = "The interrupted commit is finished" if interrupted else "Nothing has changed"
    watcher.say(f"{done}: {workspace.output} already holds this dataset, up to date.")
    if resume.made_by(old) != tpuprep.__version__:
        watcher.say(f"It was made by tpuprep {resume.made_by(old)}. With --overwrite, this release makes it again.")
    if (unused := unused_in(survey.counts, workspace)) != old.get("unused"):
        for line in unused_lines({"unused": unused}):
            watcher.say(f"Not used now: {line}")
