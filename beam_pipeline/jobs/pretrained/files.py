"""A model's configuration and tokeniser files, from the hub or a folder. Its weights and its code are never read."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from beam_pipeline.files import storage
from tpuprep.errors import TpuprepError, UsageError, size_text

MOST_BYTES = 100_000_000
CONFIG, TOKENIZER, TOKENIZER_CONFIG, VOCAB = "config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json"
CHAT_TEMPLATE = "chat_template.jinja"
# What tokeniser files were before tokenizer.json.
OLDER_FILES = (VOCAB, "merges.txt", "vocab.txt", "spiece.model", "sentencepiece.bpe.model")
MARIAN_FILES = ("source.spm", "target.spm", "target_vocab.json")
SPECIAL_TOKEN_FILES = (TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json")
_NAMES = (
    *(CONFIG, "generation_config.json", "preprocessor_config.json", "processor_config.json", "normalizer.json"),
    *(TOKENIZER, CHAT_TEMPLATE, *SPECIAL_TOKEN_FILES, *OLDER_FILES, *MARIAN_FILES),
)


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """`name` is what the user called them, and `revision` the hub's commit."""

    name: str
    contents: Mapping[str, bytes] = dataclasses.field(repr=False)
    revision: str | None = None

    def __contains__(self, file: str) -> bool:
        return file in self.contents

    def read(self, file: str) -> bytes:
        if file not in self.contents:
            raise TpuprepError(
                f"{self.name} has no {file}. Give a model that is whole, as its processor's save_pretrained writes it."
            )
        return self.contents[file]

    def json(self, file: str) -> dict[str, Any]:
        """What the file holds, or nothing if there is no such file."""
        return json_object(self.contents[file], f"{file} of {self.name}") if file in self.contents else {}

    def setting(self, name: str) -> Any:
        """One that config.json must have."""
        if self.config.get(name) is None:
            raise TpuprepError(f"{CONFIG} of {self.name} has no {name}. Download or copy it again.")
        return self.config[name]

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return self.json(CONFIG)

    @functools.cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        return self.json("special_tokens_map.json") | self.json(TOKENIZER_CONFIG)

    def special_token(self, role: str) -> str:
        """How the files spell a role's token, such as that of "pad", or nothing."""
        named = self.tokenizer_config.get(f"{role}_token") or ""
        return named["content"] if isinstance(named, dict) else named

    def added_tokens(self) -> dict[int, dict[str, Any]]:
        """Those that were added to the vocabulary, in the order of their ids, each with its `content`."""
        listed = {number: {"content": token} for token, number in self.json("added_tokens.json").items()}
        listed |= {int(n): token for n, token in self.tokenizer_config.get("added_tokens_decoder", {}).items()}
        return dict(sorted(listed.items()))

    def feature_extractor(self) -> dict[str, Any]:
        """Transformers 5 saves it inside the processor's file."""
        if nested := self.json("processor_config.json").get("feature_extractor"):
            return nested
        return json_object(self.read("preprocessor_config.json"), f"preprocessor_config.json of {self.name}")

    def without(self, *files: str) -> "ModelFiles":
        return dataclasses.replace(
            self, contents={n: content for n, content in self.contents.items() if n not in files}
        )

    def with_json(self, file: str, content: Mapping[str, Any]) -> "ModelFiles":
        written = json.dumps(content, ensure_ascii=False, indent=1).encode()
        return dataclasses.replace(self, contents={**self.contents, file: written})

    def digest(self) -> str:
        each = sorted((file, hashlib.sha256(content).hexdigest()) for file, content in self.contents.items())
        return hashlib.sha256(repr(each).encode()).hexdigest()


def json_object(content: bytes, place: str) -> dict[str, Any]:
    try:
        found = json.loads(content)
    except ValueError as error:
        raise TpuprepError(f"{place} is damaged: {error}. Download or copy it again.") from None
    if not isinstance(found, dict):
        raise TpuprepError(f"{place} is damaged: it holds no JSON object. Download or copy it again.")
    return found


def is_path(model: str) -> bool:
    """Whether `--model` names a folder. One that exists wins over a name on the hub."""
    return storage.is_remote(model) or model.startswith(("/", ".", "~")) or os.path.exists(model)


def read_limited(path: str) -> bytes | None:
    """The file's content, or None if there is no such file."""
    if (entry := storage.stat(path)) is None:
        return None
    if entry.size > MOST_BYTES:
        raise TpuprepError(
            f"{path} is larger than the limit of {size_text(MOST_BYTES)} for a vocabulary. Check the path."
        )
    return storage.read(path)


def in_folder(folder: str, name: str | None = None, revision: str | None = None) -> ModelFiles:
    found = {file: read_limited(f"{folder}/{file}") for file in _NAMES}
    return ModelFiles(
        name or folder, {file: content for file, content in found.items() if content is not None}, revision
    )


def fetch(model: str, revision: str | None, option: str = "--model") -> ModelFiles:
    if not is_path(model):
        return _from_hub(model, revision, option)
    if revision:
        raise UsageError(f"--model-revision is for a model on the hub, and {model} is a folder. Leave it out.")
    if not storage.is_folder(model):
        raise TpuprepError(f"{option} {model} is no folder. Give the folder that holds {CONFIG}, or a name on the hub.")
    return in_folder(model)


def _from_hub(model: str, revision: str | None, option: str) -> ModelFiles:
    """The files are asked for by name, as Transformers does, since a mirror of the hub may not list them."""
    import huggingface_hub.utils  # It takes a while to import, and most runs do without it.
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def failure_of(file: str) -> Exception | None:
        """None if the file has come, or the model has no such file. A mirror says that with a bare 403 or 404."""
        try:
            huggingface_hub.hf_hub_download(model, file, revision=commit)
        except LocalEntryNotFoundError as error:
            answer = getattr(error.__cause__, "response", None)
            return None if answer is not None and answer.status_code in (403, 404) else error
        except EntryNotFoundError:
            pass
        return None

    try:
        with huggingface_hub.utils.disable_progress_bars():
            was_cached = isinstance(huggingface_hub.try_to_load_from_cache(model, CONFIG, revision=revision), str)
            folder = os.path.dirname(huggingface_hub.hf_hub_download(model, CONFIG, revision=revision))
            commit = os.path.basename(folder)
            unknown = [
                file for file in _NAMES if not huggingface_hub.try_to_load_from_cache(model, file, revision=commit)
            ]
            failures = list(filter(None, storage.each(failure_of, unknown, remote=True)))
        # Where the hub is out of reach altogether, the cache is all that there is.
        if failures and not (was_cached and len(failures) == len(unknown)):
            raise failures[0]
    except Exception as error:  # Its own errors have no common base, and it lets those of its HTTP library pass.
        cause = str(error).strip().partition("\n")[0][:200]
        raise TpuprepError(
            f"{option} {model} is no folder here, and cannot be had from the hub ({type(error).__name__}: {cause}). "
            f"Check the name{' and any --model-revision' * bool(revision)}, "
            "set HF_TOKEN for a private model, or give a folder."
        ) from None
    return in_folder(folder, model, commit)
