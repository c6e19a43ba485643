"""From the content of a `tokenizer.json` to a tokeniser for the graph. A part that it cannot reproduce is refused."""

import base64
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from beam_pipeline.jobs.pretrained import piece_models
from tpuprep.vocabulary import BYTE_LETTERS, BYTE_PIECE
from transforms import text
from transforms.pretrained import SPACE, WORD_START, AddedToken, PretrainedTokenizer
from transforms.text_edits import CharacterMap, Edit, Lowercase, Replace, UnicodeForm
from transforms.tokenizers import LONGEST_BERT_WORD

Spec = Mapping[str, Any]

# SentencePiece adds up scores in float32, and `tokenizers` exactly. Multiples of this add up exactly in float32 too,
# so that two splits with the same pieces, such as 1 11 and 11 1, tie in both, and the same one is taken.
_SCORE_STEP = 2.0**-16
_SPACE_IN_FRONT = Replace("^[^ ]", r" \0")
_PLAIN_SPACES = Replace(f"[{text.WHITESPACE.replace(' ', '')}]", " ")
_SPLIT_PUNCTUATION = Replace(f"[{text.PUNCTUATION}]", r" \0 ")
_LLAMA_SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"  # How the patterns of Llama 3 and Qwen end.
_NO_LINE_BREAK = f"[{text.WHITESPACE.translate(dict.fromkeys((10, 13)))}]"


class Unsupported(Exception):
    """Its text names the part."""


def compiled(
    spec: Spec, original: tokenizers.Tokenizer, tokens: Sequence[str], control_ids: frozenset[int]
) -> PretrainedTokenizer:
    """`spec` is `original` as that library saves it, and `tokens` has the token of each id."""
    edits = tuple(edit for part in _parts(spec["normalizer"], "normalizers") for edit in _edits(part))
    splitting = _splitting(_parts(spec["pre_tokenizer"], "pretokenizers"), edits)
    added, added_after_edits = [], []
    for token in (token for token in spec["added_tokens"] if token["id"] not in control_ids):
        if token["single_word"]:
            raise Unsupported(f"the added token {token['content']!r}, which counts only as a whole word")
        added_token = AddedToken(token["content"], token["id"], token["lstrip"], token["rstrip"])
        if token["normalized"] and original.normalizer:
            added_after_edits.append(added_token._replace(text=original.normalizer.normalize_str(added_token.text)))
        else:
            added.append(added_token)
    tokenizer = PretrainedTokenizer(
        "",
        added=tuple(added),
        edits=edits,
        added_after_edits=tuple(added_after_edits),
        control_ids=control_ids,
        **splitting,
    )
    return _with_model(tokenizer, spec["model"], tokens)


def _parts(part: Spec | None, key: str) -> list[Spec]:
    if part is None:
        return []
    return [inner for child in part[key] for inner in _parts(child, key)] if part["type"] == "Sequence" else [part]


def _edits(part: Spec) -> Iterator[Edit]:
    match part["type"]:
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            yield UnicodeForm(part["type"])
        case "Lowercase":
            yield Lowercase()
        case "StripAccents":
            yield Replace(r"\p{M}", "")
        case "Strip":
            yield from [Replace(f"^{SPACE}+", "")] * part["strip_left"]
            yield from [Replace(f"{SPACE}+$", "")] * part["strip_right"]
        case "Replace":
            yield Replace(_pattern(part["pattern"]), part["content"].replace("\\", "\\\\"))
        case "Precompiled":
            unknown = [("<unk>", 0.0, piece_models.UNKNOWN)]
            character_map = base64.b64decode(part["precompiled_charsmap"])
            yield CharacterMap(piece_models.serialised(piece_models.WORD, unknown, character_map))
        case "BertNormalizer":
            if part["clean_text"]:
                yield Replace(text.INVISIBLE, "")
            if part["handle_chinese_chars"]:
                yield Replace(f"[{text.HAN}]", r" \0 ")
            if part["lowercase"] if part["strip_accents"] is None else part["strip_accents"]:
                yield from (UnicodeForm("NFD"), Replace(r"\p{Mn}", ""))
            if part["lowercase"]:
                yield Lowercase()
        case other:
            raise Unsupported(f"the normaliser {other}")


def _pattern(given: Spec) -> str:
    """Oniguruma's classes and anchors mean more than RE2's do, and RE2 cannot look around."""
    if "String" in given:
        return re.escape(given["String"])
    try:
        pc.match_substring_regex(pa.array([""]), given["Regex"])
        if not re.search(r"\\[sSwWdDbB]|\$|(?<!\[)\^", given["Regex"]):
            return given["Regex"]
    except pa.ArrowInvalid:
        pass
    raise Unsupported(f"the regular expression {given['Regex']!r}")


def _splitting(parts: Sequence[Spec], edits: Sequence[Edit]) -> dict[str, Any]:
    """How a text becomes words, as the fields of a tokeniser."""
    marks = (Replace(WORD_START, " "), _SPACE_IN_FRONT)
    match parts:
        case [{"type": "ByteLevel", "use_regex": True, "add_prefix_space": space}]:
            return {"splitting": "bytes", "word_edits": (_SPACE_IN_FRONT,) * space}
        case [{"type": "Digits"} as digits, {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False}]:
            return {"splitting": "bytes", "set_apart": r"\p{N}" if digits["individual_digits"] else r"\p{N}+"}
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ] if pattern.endswith(_LLAMA_SPACES):
            pattern = pattern.replace(r"|\s+(?!\S)", "").replace(r"[^\s", f"[^{text.WHITESPACE}").replace(r"\s", SPACE)
            return {"splitting": "bytes", "word_pattern": _pattern({"Regex": pattern}), "last_space": _NO_LINE_BREAK}
        case [] | [{"type": "Split", "pattern": {"String": " "}}] if Replace(re.escape(" "), WORD_START) in edits[-1:]:
            return {"splitting": "none"}  # As Gemma has it: no space is left to split at.
        case [*first, {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "always", "split": True}]:
            if not first:
                return {"splitting": "marks", "word_edits": marks}
            if first == [{"type": "WhitespaceSplit"}]:
                ends, between = Replace("^ +| +$", ""), Replace(f" +{WORD_START}|  +", " ")
                return {"splitting": "marks", "word_edits": (_PLAIN_SPACES, ends, between, *marks)}
        case [{"type": "BertPreTokenizer"}]:
            return {"splitting": "spaces", "word_edits": (_SPLIT_PUNCTUATION, _PLAIN_SPACES)}
        case [{"type": "WhitespaceSplit"}]:
            return {"splitting": "spaces", "word_edits": (_PLAIN_SPACES,)}
        case [{"type": "FixedLength", "length": 1}]:
            return {"splitting": "characters"}
    if not parts:
        raise Unsupported("its lack of a pre-tokeniser")
    named = " and ".join(
        part["type"] + (f" whose prepend_scheme is {part['prepend_scheme']}" if "prepend_scheme" in part else "")
        for part in parts
    )
    raise Unsupported(f"the pre-tokeniser {named}, by which it splits words")


def _with_model(tokenizer: PretrainedTokenizer, model: Spec, tokens: Sequence[str]) -> PretrainedTokenizer:
    kind, by_bytes = model["type"], tokenizer.splitting == "bytes"
    unk_id = model["unk_id"] if kind == "Unigram" else model["vocab"].get(model["unk_token"])
    missing = "".join(letter for letter in BYTE_LETTERS if letter not in model["vocab"]) if by_bytes else ""
    if by_bytes and kind == "BPE" and not (missing and (unk_id is not None or model["ignore_merges"])):
        unk_id = None
        tokenizer = dataclasses.replace(tokenizer, missing_letters=missing, whole_words_first=model["ignore_merges"])
    elif by_bytes:
        raise Unsupported(f"a byte-level {kind} model that is no plain BPE, or has an unknown token for some bytes")
    elif unk_id is None:
        raise Unsupported(f"a {kind} model without an unknown token, which drops the characters that it lacks")
    tokenizer = dataclasses.replace(tokenizer, unk_id=unk_id)
    match model, tokenizer.splitting:
        case {"type": "WordPiece", "continuing_subword_prefix": "##"}, "spaces":
            if model["max_input_chars_per_word"] == LONGEST_BERT_WORD:
                return dataclasses.replace(tokenizer, kind="bert")
        case {"type": "WordLevel"}, "spaces" | "characters":
            return dataclasses.replace(tokenizer, kind="word" if tokenizer.splitting == "spaces" else "char")
        case {"type": "Unigram"}, "marks":
            scores = {piece: round(score / _SCORE_STEP) * _SCORE_STEP for piece, score in model["vocab"]}
            content = _piece_model(piece_models.UNIGRAM, tokenizer, tokens, scores, model["byte_fallback"])
            return dataclasses.replace(tokenizer, kind="sentencepiece", model=content)
        case {"type": "BPE"}, "marks" | "bytes" | "none":
            _check_bpe(model, by_bytes)
            # SentencePiece joins the pair that gives the piece with the best score, which is here the earliest merge.
            scores = {"".join(pair): -rank for rank, pair in reversed(list(enumerate(model["merges"], 1)))}
            scores |= {piece: 0 for piece in model["vocab"] if len(piece) == 1}
            content = _piece_model(piece_models.BPE, tokenizer, tokens, scores, model["byte_fallback"])
            return dataclasses.replace(tokenizer, kind="byte-bpe" if by_bytes else "sentencepiece", model=content)
    raise Unsupported(f"a {kind} model with these settings and this pre-tokeniser")


def _check_bpe(model: Spec, by_bytes: bool) -> None:
    for name in ("dropout", "continuing_subword_prefix", "end_of_word_suffix", *["ignore_merges"] * (not by_bytes)):
        if model[name]:
            raise Unsupported(f"BPE with {name}")
    if not (by_bytes or model["fuse_unk"]):
        raise Unsupported("BPE without fuse_unk")


def _piece_model(
    kind: int, tokenizer: PretrainedTokenizer, tokens: Sequence[str], scores: Mapping[str, float], has_bytes: bool
) -> bytes:
    """A SentencePiece model with the same ids. One that no word can give has a name that no word can have."""
    unk_id = len(tokens) if tokenizer.unk_id is None else tokenizer.unk_id
    ids = {token: number for number, token in enumerate(tokens)}

    def piece(number: int, token: str) -> tuple[str, float, int]:
        if has_bytes and BYTE_PIECE.fullmatch(token):
            return token, 0.0, piece_models.BYTE
        if (
            number == unk_id
            or number in tokenizer.control_ids
            or not token
            or token not in scores
            or ids[token] != number
        ):
            return f" {number}", 0.0, piece_models.UNKNOWN if number == unk_id else piece_models.CONTROL
        return token, scores[token], piece_models.NORMAL

    return piece_models.serialised(kind, (piece(*entry) for entry in enumerate([*tokens, ""])))
