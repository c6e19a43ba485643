"""Reading a published tokeniser's files, with the library that they were made for."""

import dataclasses
import json
from collections.abc import Sequence

import tokenizers
from tokenizers import pre_tokenizers

from beam_pipeline.jobs.pretrained import families, older_files, tokenizer_json
from beam_pipeline.jobs.pretrained.families import Family
from beam_pipeline.jobs.pretrained.files import TOKENIZER, VOCAB, ModelFiles
from beam_pipeline.jobs.pretrained.published import SPELLINGS, Frame, TokenizerFiles, cannot_reproduce
from beam_pipeline.jobs.pretrained.reference import Reference
from beam_pipeline.jobs.pretrained.tokenizer_json import Unsupported
from beam_pipeline.jobs.vocabularies.pieces import processor_of
from tpuprep.errors import TpuprepError
from transforms.pretrained import AddedToken, PretrainedTokenizer

_ADDED_TOKEN_FIELDS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


def read_tokenizer(files: ModelFiles, side: str = "target", family: Family | None = None) -> TokenizerFiles:
    """`side` matters only to Marian, which has a SentencePiece model for each."""
    if (family := family or families.family_of(files)) is None:
        raise cannot_reproduce(files, f"its class, {families.class_name(files)}")
    try:
        if family in (families.MARIAN, families.M2M_100):
            return _PiecesAndIds(files, family, side)
        return ForTokenizers(files, family)
    except Unsupported as part:
        raise cannot_reproduce(files, part) from None
    except TpuprepError:
        raise
    except Exception as error:  # `tokenizers` raises nothing more specific.
        raise TpuprepError(
            f"The tokeniser files of {files.name} are damaged: {str(error)[:200]}. Download or copy them again."
        ) from None


class ForTokenizers(TokenizerFiles):
    """What Transformers runs with the `tokenizers` library."""

    def __init__(self, files: ModelFiles, family: Family) -> None:
        if TOKENIZER in files and family != families.CHARACTERS:
            self._original = original = tokenizers.Tokenizer.from_str(files.read(TOKENIZER).decode("utf-8-sig"))
        else:
            self._original = original = older_files.assembled(files, family)
        original.no_padding()
        original.no_truncation()
        if family.drops_spaces:
            steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            original.pre_tokenizer = pre_tokenizers.Sequence(steps)
        self._add_listed_tokens(files)
        if family != families.AS_SAVED:
            special = {spelling for role in SPELLINGS for spelling in (files.special_token(role), *SPELLINGS[role])}
            special -= {"", *self._added()}
            original.add_special_tokens([token for token in sorted(special) if original.token_to_id(token) is not None])
        ids = older_files.checked_ids(original.get_vocab(), f"The tokeniser of {files.name}")
        super().__init__(files, family, ids, self._added())

    def frame(self, language: int | None = None) -> Frame:
        if self.family.after is not None:
            return super().frame(language)
        ids, owners = (encoded := self._original.encode("a")).ids, encoded.sequence_ids
        return tuple(ids[: owners.index(0)]), tuple(ids[len(ids) - owners[::-1].index(0) :])

    def special_tokens(self) -> dict[int, str]:
        added = self._original.get_added_tokens_decoder()
        return {number: token.content for number, token in added.items() if token.special}

    def ids_of(self, text: str) -> tuple[int, ...]:
        """Special tokens count as such here."""
        return tuple(self._original.encode(text, add_special_tokens=False).ids)

    def _compiled(self, tokens: Sequence[str], control_ids: frozenset[int]) -> tuple[PretrainedTokenizer, Reference]:
        saved = self._original.to_str()
        try:
            tokenizer = tokenizer_json.compiled(json.loads(saved), self._original, tokens, control_ids)
        except Unsupported as part:
            raise cannot_reproduce(self.files, part) from None
        space = older_files.word_delimiter(self.files) if tokenizer.kind == "char" else " "
        return dataclasses.replace(tokenizer, space=space), Reference.of(self.files.name, saved)

    def _added(self) -> list[str]:
        return [token.content for _, token in sorted(self._original.get_added_tokens_decoder().items())]

    def _add_listed_tokens(self, files: ModelFiles) -> None:
        known = set(self._added())
        listed = {number: token for number, token in files.added_tokens().items() if token["content"] not in known}
        fields = ({name: token[name] for name in _ADDED_TOKEN_FIELDS if name in token} for token in listed.values())
        self._original.add_tokens([tokenizers.AddedToken(**arguments) for arguments in fields])
        for number, token in listed.items():
            if self._original.token_to_id(token["content"]) != number:
                raise Unsupported(f"the added token {token['content']!r}, whose id {number} does not follow the others")


class _PiecesAndIds(TokenizerFiles):
    """Marian's and M2M100's: a SentencePiece model, whose pieces have their ids in vocab.json."""

    def __init__(self, files: ModelFiles, family: Family, side: str) -> None:
        config = files.tokenizer_config
        if config.get("language_codes", "m2m100") != "m2m100" or config.get("sp_model_kwargs"):
            raise Unsupported("its language_codes or sp_model_kwargs")
        self._model = files.read(f"{side}.spm" if family == families.MARIAN else "sentencepiece.bpe.model")
        processor_of(self._model)  # A damaged one fails here.
        is_separate = side == "target" and config.get("separate_vocabs")
        ids = older_files.vocab(files, "target_vocab.json" if is_separate else VOCAB)
        self._added = (
            {} if is_separate else {token["content"]: number for number, token in files.added_tokens().items()}
        )
        ids = self._added | ids | {token: number for number, token in enumerate(family.language_tokens, len(ids))}
        super().__init__(files, family, ids, ids)

    def _compiled(self, tokens: Sequence[str], control_ids: frozenset[int]) -> tuple[PretrainedTokenizer, Reference]:
        if (unk_id := self.role("unk")) is None:
            raise cannot_reproduce(self.files, "its lack of an unk_token")
        whole = {unk_id, *self.languages.values(), *(self.ids[token] for token in self._added)} - control_ids
        tokenizer = PretrainedTokenizer(
            "sentencepiece",
            model=self._model,
            unk_id=unk_id,
            added=tuple(AddedToken(tokens[number], number) for number in sorted(whole)),
            own_ids=False,
            control_ids=control_ids,
        )
        return tokenizer, Reference(self.files.name)
