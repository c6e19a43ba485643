"""Which model a command runs. The launcher reads its configuration, and only workers load its weights."""

import dataclasses
import hashlib
from collections.abc import Collection
from typing import Literal

from beam_pipeline.files import storage
from beam_pipeline.jobs.pretrained import files
from tpuprep.errors import UsageError

Kind = Literal["whisper", "ctc", "encoder", "voice"]
_NOUNS = {"whisper": "Whisper", "ctc": "a CTC model", "encoder": "a sentence encoder"}


@dataclasses.dataclass(frozen=True)
class ModelChoice:
    """`name` is one on the hub, or a folder.

    Attributes:
        digest: Stands for its files, so that what another model has given is never taken for its own.
        tokens: The vocabulary of a CTC model, if it has only one.
        threads: How many one copy of it may use.
        is_shared: Whether the processes of a machine share one copy, as they must on a GPU.
    """

    kind: Kind
    name: str
    revision: str | None = None
    digest: str = ""
    tokens: tuple[str, ...] = ()
    threads: int = 1
    is_shared: bool = False


VOICE = ModelChoice("voice", "silero-vad", digest="silero-vad")


def choose_model(option: str, name: str, wanted: Collection[Kind]) -> ModelChoice:
    name = storage.absolute(name) if files.is_path(name) else name
    found = files.fetch(name, None, option)
    found.read(files.CONFIG)
    if (kind := _kind_of(found)) not in wanted:
        raise UsageError(
            f"{option} {name} is a {found.config.get('model_type')} model, and this needs "
            f"{' or '.join(_NOUNS[kind] for kind in wanted)}. Choose another."
        )
    assert kind is not None
    weights = (
        [entry[1:] for entry in storage.walk(name) if entry.path.endswith(".safetensors")]
        if files.is_path(name)
        else []
    )
    digest = hashlib.sha256(repr([found.revision, found.digest(), weights]).encode()).hexdigest()[:24]
    tokens = [token for token, number in found.json(files.VOCAB).items() if kind == "ctc" and isinstance(number, int)]
    return ModelChoice(kind, name, found.revision, digest, tuple(tokens))


def _kind_of(found: files.ModelFiles) -> Kind | None:
    if found.config.get("model_type") == "whisper":
        return "whisper"
    if any(name.endswith("ForCTC") for name in found.config.get("architectures") or ()):
        return "ctc"
    hears = "preprocessor_config.json" in found or "processor_config.json" in found
    return None if hears or found.config.get("is_encoder_decoder") else "encoder"


def try_model(choice: ModelChoice) -> bool:
    """Loads it, in a process that is to end then, and says whether it would run on a GPU."""
    from beam_pipeline.models import networks

    return getattr(networks.load(choice), "device", "cpu") != "cpu"
