"""The tokeniser that Transformers makes of a model's files where there is no tokenizer.json."""

from typing import Any

import tokenizers
from google.protobuf.message import DecodeError
from tokenizers import AddedToken, models, normalizers, pre_tokenizers

from beam_pipeline.jobs.pretrained import piece_models
from beam_pipeline.jobs.pretrained.families import Family
from beam_pipeline.jobs.pretrained.files import TOKENIZER, TOKENIZER_CONFIG, VOCAB, ModelFiles
from beam_pipeline.jobs.pretrained.tokenizer_json import Unsupported
from tpuprep.errors import TpuprepError

_FAIRSEQ_FIRST = ("<s>", "<pad>", "</s>", "<unk>")
_FAIRSEQ_MODEL = "sentencepiece.bpe.model"
_PIECES_OF_NLLB = 256_000


def assembled(files: ModelFiles, family: Family) -> tokenizers.Tokenizer:
    config = files.tokenizer_config
    match family.older_files:
        case "bytes":
            lines = [line for line in _lines(files, "merges.txt") if line and not line.startswith("#version")]
            made = tokenizers.Tokenizer(models.BPE(vocab(files), [line.partition(" ")[::2] for line in lines]))
            made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(config.get("add_prefix_space")))
        case "wordpiece":
            ids = {token: number for number, token in enumerate(_lines(files, "vocab.txt"))}
            made = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=files.special_token("unk") or "[UNK]"))
            made.normalizer = normalizers.BertNormalizer(
                handle_chinese_chars=config.get("tokenize_chinese_chars", True),
                strip_accents=config.get("strip_accents"),
                lowercase=config.get("do_lower_case", True),
            )
            made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        case "characters":
            made = _characters(files)
        case "t5":
            sentinels = [f"<extra_id_{number}>" for number in reversed(range(config.get("extra_ids", 100)))]
            made = _unigram(files, family, "spiece.model", (), sentinels)
        case "fairseq":
            made = _unigram(files, family, _FAIRSEQ_MODEL, _FAIRSEQ_FIRST, [*family.language_tokens, "<mask>"])
        case "nllb":
            made = _nllb(files)
        case _:
            made = tokenizers.Tokenizer.from_buffer(files.read(TOKENIZER))
    return made


def vocab(files: ModelFiles, file: str = VOCAB) -> dict[str, int]:
    files.read(file)
    return checked_ids(files.json(file), f"{file} of {files.name}")


def checked_ids(ids: dict[str, Any], place: str) -> dict[str, int]:
    """A vocabulary may have gaps, but not so many that it is no list of tokens."""
    numbers = list(ids.values())
    if not numbers or not all(type(n) is int and 0 <= n < 2 * len(ids) + 1000 for n in numbers):
        raise TpuprepError(f"{place} does not give an id for each token. Give a tokeniser's own file.")
    if len(set(numbers)) < len(numbers):
        raise TpuprepError(f"{place} gives the same id to two tokens. Give each its own.")
    return ids


def _lines(files: ModelFiles, file: str) -> list[str]:
    return files.read(file).decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")


def word_delimiter(files: ModelFiles) -> str:
    return files.special_token("word_delimiter") or "|"


def _characters(files: ModelFiles) -> tokenizers.Tokenizer:
    ids, delimiter = vocab(files), word_delimiter(files)
    if len(delimiter) != 1:
        raise Unsupported(f"the word delimiter {delimiter!r}")
    made = tokenizers.Tokenizer(models.WordLevel(ids, unk_token=files.special_token("unk") or "<unk>"))
    made.normalizer = normalizers.Replace(" ", delimiter)
    made.pre_tokenizer = pre_tokenizers.FixedLength(1)
    made.add_tokens([AddedToken(token, lstrip=True, rstrip=True, normalized=False) for token in ids if len(token) > 1])
    return made


def _piece_model(files: ModelFiles, file: str, kind: int) -> Any:
    try:
        model = piece_models.parse(files.read(file))
    except DecodeError:
        raise TpuprepError(f"{file} of {files.name} is damaged. Download or copy it again.") from None
    if model.trainer_spec.model_type != kind:
        wanted = "unigram" if kind == piece_models.UNIGRAM else "BPE"
        raise Unsupported(f"a {file} that is no {wanted} model, without a {TOKENIZER}")
    return model


def with_language_ids(files: ModelFiles) -> ModelFiles:
    """NLLB's files, with the ids of its languages written out where they have only the names.

    They follow the pieces. Transformers puts <mask> before them, but the published model has it after them.
    """
    if TOKENIZER in files or files.added_tokens():
        return files
    config = files.tokenizer_config
    if not (names := config.get("extra_special_tokens") or config.get("additional_special_tokens")):
        raise TpuprepError(f"The files of {files.name} list no languages. Add its {TOKENIZER} or {TOKENIZER_CONFIG}.")
    names = [name["content"] if isinstance(name, dict) else name for name in names]
    pieces = len(_piece_model(files, _FAIRSEQ_MODEL, piece_models.BPE).pieces)
    tokens = [*names, "<mask>"] if pieces == _PIECES_OF_NLLB else ["<mask>", *names]
    added = {
        str(number): {"content": token, "special": True, "normalized": token == "<mask>", "lstrip": token == "<mask>"}
        for number, token in enumerate(dict.fromkeys(tokens), pieces + 1)
    }
    return files.with_json(TOKENIZER_CONFIG, files.json(TOKENIZER_CONFIG) | {"added_tokens_decoder": added})


def _nllb(files: ModelFiles) -> tokenizers.Tokenizer:
    """An earlier piece is an earlier merge, of any two pieces that make it."""
    model = _piece_model(files, _FAIRSEQ_MODEL, piece_models.BPE)
    ids = {
        token: number for number, token in enumerate([*_FAIRSEQ_FIRST, *(entry.piece for entry in model.pieces[3:])])
    }
    halves = ((token[:place], token[place:]) for token in ids for place in range(1, len(token)))
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    made = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True))
    if character_map := model.normalizer_spec.precompiled_charsmap:
        doubled_spaces = normalizers.Replace(tokenizers.Regex(" {2,}"), " ")
        made.normalizer = normalizers.Sequence([normalizers.Precompiled(character_map), doubled_spaces])
    made.pre_tokenizer = pre_tokenizers.Metaspace()
    return made


def _unigram(
    files: ModelFiles, family: Family, file: str, first: tuple[str, ...], last: list[str]
) -> tokenizers.Tokenizer:
    """`first` take the place of the model's three special pieces, if there are any, and `last` follow its pieces."""
    model = _piece_model(files, file, piece_models.UNIGRAM)
    pieces = model.pieces[3 if first else 0 :]
    scores = [
        *((token, 0.0) for token in first),
        *((p.piece, p.score) for p in pieces),
        *((token, 0.0) for token in last),
    ]
    made = tokenizers.Tokenizer(models.Unigram(scores, [token for token, _ in scores].index("<unk>"), False))
    character_map = model.normalizer_spec.precompiled_charsmap
    steps: list[normalizers.Normalizer] = [normalizers.Precompiled(character_map)] if character_map else []
    if not family.drops_spaces:
        steps += [normalizers.Strip(left=False), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
    made.normalizer, made.pre_tokenizer = normalizers.Sequence(steps), pre_tokenizers.Metaspace()
    symbols = [piece.piece for piece in pieces if piece.type == piece_models.USER_DEFINED]
    made.add_tokens([AddedToken(token, normalized=False) for token in (*symbols, *last)])
    return made
