"""`--reuse-transform`, and any change to a dataset: an earlier dataset's graph, vocabularies and settings."""

import dataclasses
from typing import Any, Literal

from beam_pipeline.files import storage
from beam_pipeline.files.manifests import cached_graph, read_manifest, require_manifest
from beam_pipeline.jobs.batches import for_next_batch, settings_before
from beam_pipeline.settings import Settings
from beam_pipeline.settings.options import Scope, flag, is_function
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import Manifest, known_fault, require_catalog
from tpuprep.vocabulary import parse_tokens
from transforms.tokenizers import Tokenizer

_SHAPING = ("pack", "buckets", "bucket_boundaries")
_OF_INPUTS = ("input", "target", "drop_findings")  # What they need may be another batch's now.
_LABELLING = ("label_column", "label_pattern")

Change = Literal["append", "update", "remove", "subset", "export", "score"]


@dataclasses.dataclass(frozen=True)
class Earlier:
    """The reused dataset.

    Attributes:
        reading: The settings by which it read its corpus, where this run gives none.
        change: What this run does with its examples. None means that it takes only the graph.
    """

    directory: str
    manifest: Manifest
    reading: dict[str, Any]
    change: Change | None

    @property
    def way_out(self) -> str:
        """How to be free of its graph."""
        return _way_out(self.change)

    def graph(self) -> Any:
        return cached_graph(self.directory, self.manifest["graph"], self.manifest["fingerprint"])

    def tokens(self, name: str) -> list[str]:
        return parse_tokens(self._read(self.manifest["vocabularies"][name]["path"]))

    def tokenizer(self, name: str) -> Tokenizer:
        info = self.manifest["vocabularies"][name]
        values: dict[str, Any] = {
            field.name: info[field.name] for field in dataclasses.fields(Tokenizer) if field.name in info
        }
        values |= {"vocabulary": self._read(info["path"]), "model": info["model"] and self._read(info["model"])}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return Tokenizer(info["tokenizer"], **values)

    def tokenizer_folder(self, name: str) -> str | None:
        """Where it keeps the files of a published tokeniser that it imported."""
        folder = self.manifest["vocabularies"][name].get("files")
        return folder and f"{self.directory}/{folder}"

    def _read(self, relative: str) -> bytes:
        return storage.read(f"{self.directory}/{relative}")


def _way_out(change: Change | None) -> str:
    return "make the dataset again with --overwrite" if change else "prepare this input without --reuse-transform"


def with_earlier(settings: Settings) -> tuple[Settings, Earlier | None]:
    """The settings completed from the reused dataset's, if there is one."""
    if settings.keeps_dataset() and not (settings.output and read_manifest(settings.output)):
        settings = settings.changed(append=False, update=False)  # The first run makes the dataset.
    change: Change | None = "update" if settings.update else "append" if settings.append else None
    if not (directory := settings.output if change else settings.reuse_transform):
        return settings, None
    manifest = require_manifest(directory)
    if manifest["job"] != settings.job:
        raise UsageError(f"{directory} was made by `tpuprep {manifest['job']}`, so {settings.job} cannot reuse it.")
    if fault := known_fault(manifest, directory):
        raise TpuprepError(fault)
    if settings.update:
        require_catalog(manifest, directory)
    of_batch = settings_before(settings, manifest) if change else {}
    if change:
        settings = for_next_batch(settings, manifest)
    elif directory == settings.output:
        raise UsageError(
            "--reuse-transform and --output are the same folder. Write elsewhere, or add to it with --append."
        )
    # Its own code is in its graph, and its layout may be of a package that is not installed here.
    fields = [field for field in dataclasses.fields(settings) if not is_function(field) and field.name != "format"]
    saved = {field.name: manifest["settings"][field.name] for field in fields if field.name in manifest["settings"]}
    for field in (field for field in fields if field.metadata["option"].scope in (Scope.READING, Scope.STORAGE)):
        saved |= {field.name: of_batch[field.name]} if of_batch else {}
    before = vars(type(settings)(**{name: value for name, value in saved.items() if name not in _OF_INPUTS}))
    for name in ("input_fn", "preprocessing_fn"):
        if getattr(settings, name):
            raise UsageError(
                f"{flag(name)} would change the graph, and the one in {directory} is used as it is. Leave it out."
            )
    reshaped = any(getattr(settings, name, None) for name in _SHAPING)
    taken, reading = {}, {}
    for field in fields:
        name, scope, value = field.name, field.metadata["option"].scope, getattr(settings, field.name)
        if not settings.given(name):
            if scope == Scope.READING and before[name] and not _excluded(name, settings):
                reading[name] = before[name]
            elif scope == Scope.GRAPH or (scope == Scope.STORAGE and not (reshaped and name in _SHAPING)):
                taken[name] = before[name]
        elif (
            scope == Scope.GRAPH
            and value != before[name]
            and (name, value) != ("tokenizer", before.get("target_tokenizer"))
        ):
            raise UsageError(
                f"{flag(name)} is {value}, but the graph in {directory} was built with {before[name]}. "
                f"Leave it out, or {_way_out(change)}."
            )
    return settings.changed(**taken), Earlier(directory, manifest, reading, change)


def _excluded(name: str, settings: Settings) -> bool:
    """Whether the user has said in another way where labels come from."""
    return name in _LABELLING and any(map(settings.given, _LABELLING))
