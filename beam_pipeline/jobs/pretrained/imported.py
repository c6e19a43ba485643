"""A published tokeniser as `--source-vocab` or `--target-vocab`, and what the files beside a vocabulary say of it."""

import dataclasses
from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.jobs.pretrained import families, files
from beam_pipeline.jobs.pretrained.files import TOKENIZER, VOCAB, ModelFiles
from beam_pipeline.jobs.pretrained.published import Published
from beam_pipeline.jobs.pretrained.reading import read_tokenizer
from tpuprep.errors import TpuprepError
from tpuprep.vocabulary import format_tokens, parse_tokens
from transforms.tokenizers import SPECIALS, Tokenizer

# What makes a vocab.json more than a list of tokens.
_FAMILY_BY_FILE = {
    "merges.txt": dataclasses.replace(families.BYTE_LEVEL, before=(), after=None),
    "source.spm": families.MARIAN,
    "sentencepiece.bpe.model": families.M2M_100,
}


def tokenizer_files(path: str) -> ModelFiles | None:
    """The files of the published tokeniser that this one is a part of, or None if it is a vocabulary by itself."""
    if not path.endswith(".json") or (content := files.read_limited(path)) is None:
        return None
    name = storage.name_of(path)
    beside = files.in_folder(storage.parent_of(path), path) if name in (TOKENIZER, VOCAB) else ModelFiles(path, {})
    if isinstance(files.json_object(content, path).get("model"), dict):
        others = beside.without(*files.OLDER_FILES, *files.MARIAN_FILES).contents
        return ModelFiles(path, {**others, TOKENIZER: content})
    return beside.without(TOKENIZER) if any(file in beside for file in _FAMILY_BY_FILE) else None


def imported(found: ModelFiles, side: str, ends: bool) -> Published:
    """A source has the tokeniser's own start and end. A target's start is in the decoder input instead.

    A special token that is needed and missing is appended.
    """
    family = families.family_of(found)
    if TOKENIZER not in found:
        by_file = next(family for file, family in _FAMILY_BY_FILE.items() if file in found)
        family = family if family and family.older_files == by_file.older_files else by_file
    elif family is None or family in families.WITHOUT_TOKENIZER_JSON:
        family = families.AS_SAVED
    read = read_tokenizer(found, "source" if side == "source" else "target", family)
    published, (before, after) = read.published(), read.frame() if ends else ((), ())
    tokens = parse_tokens(published.tokenizer.vocabulary or b"")

    def or_appended(number: int | None, role: int) -> int:
        if number is None:
            tokens.append(SPECIALS[role])
        return len(tokens) - 1 if number is None else number

    pad_id, start_id = or_appended(read.role("pad"), 0), None
    if ends and not after:
        after = (or_appended(read.role("eos"), 3),)
    if ends and side != "source":
        start_id, before = next(n for n in (*before, read.role("bos"), pad_id) if n is not None), before[1:]
    tokenizer = dataclasses.replace(
        published.tokenizer,
        vocabulary=format_tokens(tokens),
        pad_id=pad_id,
        start_id=start_id,
        end_id=after[0] if after else None,
        control_ids=published.tokenizer.control_ids | {pad_id},
    )
    return Published(tokenizer, published.reference, before, after)


def model_beside(path: str, tokenizer: Tokenizer) -> Iterator[str]:
    """A warning if the vocabulary is a model's, and alone does not give the ids that this model takes."""
    folder = storage.parent_of(path)
    try:
        beside = files.in_folder(folder)
        family, theirs = families.family_of(beside), _ids_beside(beside)
    except TpuprepError:
        return  # These files were not asked for.
    advice = f"to prepare data for that model, pass --model {folder} in its place"
    if not path.endswith(".json") and tokenizer.model:
        pieces = enumerate(parse_tokens(tokenizer.vocabulary or b""))
        moved = [(piece, number) for number, piece in pieces if theirs.get(piece, number) != number]
        if moved:
            piece, number = moved[len(moved) // 2]
            yield f"{path} gives {piece!r} the id {number}, and the files beside it {theirs[piece]}: {advice}."
        elif family and family.older_files == "fairseq":
            yield f"The ids of {path} are one below those of the {families.class_name(beside)} beside it: {advice}."
    elif family and (family.language_token or family == families.CHARACTERS) and files.CONFIG in beside:
        yield f"{path} gives the tokens of the model beside it, but not all else that this model expects: {advice}."


def _ids_beside(beside: ModelFiles) -> dict[str, int]:
    model = beside.json(TOKENIZER).get("model")
    listed = model.get("vocab", {}) if isinstance(model, dict) else beside.json(VOCAB)
    return listed if isinstance(listed, dict) else {entry[0]: number for number, entry in enumerate(listed)}
