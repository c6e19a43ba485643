"""What every pretrained model tells a job."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from beam_pipeline.jobs.pretrained.files import ModelFiles
from beam_pipeline.jobs.pretrained.published import Published
from beam_pipeline.settings.options import default_of, flag
from beam_pipeline.settings.text import TextSettings
from tpuprep.errors import UsageError

S = TypeVar("S", bound=TextSettings)
MODEL_FOLDER = "vocab/model"


class Model:
    """A subclass fills these in from the model's files and the settings.

    Attributes:
        job: The one that prepares data for it.
        is_decoder: Whether it takes a source and its target as one sequence.
        sides: The tokeniser of each side that it has one for.
        fixed: The value of each setting that it leaves no choice in.
        most_tokens: The longest sequence that it takes.
        info: What the loader needs to know, for `dataset.json`.
    """

    job: ClassVar[str]
    is_decoder: ClassVar[bool] = False

    def __init__(self, files: ModelFiles) -> None:
        self.files, self.name = files, files.name
        self.sides: dict[str, Published] = {}
        self.fixed: dict[str, Any] = {}
        self.most_tokens: int | None = None
        self.warnings: list[str] = []
        self.info: dict[str, Any] = {
            "name": files.name,
            "revision": files.revision,
            "type": files.setting("model_type"),
            "path": MODEL_FOLDER,
        }

    def completed(self, settings: S) -> S:
        """The settings with the model's own values. One that contradicts it is refused."""
        for name, value in self.fixed.items():
            if settings.given(name) and (given := getattr(settings, name)) != value:
                wanted = "" if value in (None, (), True, False) else f", which needs {value}"
                raise UsageError(f"{_as_typed(name, given)} contradicts --model {self.name}{wanted}. Leave it out.")
        if self.most_tokens and (settings.max_length or 0) > self.most_tokens:
            raise UsageError(
                f"--max-length {settings.max_length} contradicts --model {self.name}, which takes at most "
                f"{self.most_tokens} tokens. Lower it, or leave it out."
            )
        if self.sides.keys() >= set(settings.sides):
            self._check_tokenizer_settings(settings)
        self.info["settings"] = sorted(self.fixed)
        return settings.changed(**self.fixed, model_revision=self.files.revision)

    def kept_files(self, tokens: list[str]) -> Mapping[str, bytes]:
        """The files that the dataset keeps, given the tokens of its target."""
        return self.files.contents

    def _check_tokenizer_settings(self, settings: TextSettings) -> None:
        """Refuses what asks for a vocabulary to be made."""
        kinds = {side.tokenizer.name for side in self.sides.values()}
        for name in ("tokenizer", "vocab_size", "min_count", "sentencepiece_type", "shared_vocab"):
            field = settings.__dataclass_fields__.get(name)
            if field and (value := getattr(settings, name)) not in (default_of(field), *kinds):
                raise UsageError(
                    f"{_as_typed(name, value)} contradicts --model {self.name}, which has its own tokeniser. "
                    "Leave it out."
                )


def _as_typed(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {','.join(map(str, value)) if isinstance(value, tuple) else value}"
