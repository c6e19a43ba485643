"""`--reuse-transform`: an earlier dataset's graph, vocabularies and settings."""

import dataclasses
from typing import Any

from beam_pipeline import storage
from beam_pipeline.options import Scope, default_of, flag
from beam_pipeline.output import require_manifest
from beam_pipeline.settings import Settings
from tpuprep.errors import UsageError
from tpuprep.manifest import Manifest
from tpuprep.vocabulary import parse_tokens
from transforms.tokenizers import Tokenizer

_SHAPING = ("pack", "buckets", "bucket_boundaries")


@dataclasses.dataclass(frozen=True)
class Earlier:
    """`inherited` names the settings that came from it, and `reading` is how it read its corpus."""

    directory: str
    manifest: Manifest
    inherited: frozenset[str]
    reading: dict[str, Any]

    def tokens(self, name: str) -> list[str]:
        return parse_tokens(self._read(self.manifest["vocabularies"][name]["path"]))

    def tokenizer(self, name: str) -> Tokenizer:
        info = self.manifest["vocabularies"][name]
        values: dict[str, Any] = {
            field.name: info[field.name] for field in dataclasses.fields(Tokenizer) if field.name in info
        }
        values |= {"vocabulary": self._read(info["path"]), "model": info["model"] and self._read(info["model"])}
        return Tokenizer(info["tokenizer"], **values)

    def _read(self, relative: str) -> bytes:
        return storage.read(f"{self.directory}/{relative}")


def with_earlier(settings: Settings) -> tuple[Settings, Earlier | None]:
    """The settings completed from the reused dataset's, if there is one."""
    if not (directory := settings.reuse_transform):
        return settings, None
    manifest = require_manifest(directory)
    if manifest["job"] != settings.job:
        raise UsageError(f"{directory} was made by `tpuprep {manifest['job']}`, so {settings.job} cannot reuse it.")
    if directory == settings.output:
        raise UsageError("--reuse-transform and --output are the same folder. Write the new dataset elsewhere.")
    before: dict[str, Any] = dataclasses.asdict(type(settings)(**manifest["settings"]))
    reshaped = any(getattr(settings, name, None) for name in _SHAPING)
    taken, reading = {}, {}
    for field in dataclasses.fields(settings):
        name, scope, value = field.name, field.metadata["option"].scope, getattr(settings, field.name)
        if value == default_of(field):
            if scope == Scope.READING and before[name]:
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
                "Leave it out, or do not use --reuse-transform."
            )
    return dataclasses.replace(settings, **taken), Earlier(directory, manifest, frozenset(taken), reading)
