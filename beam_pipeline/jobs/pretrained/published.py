"""A published tokeniser: its tokens, the roles of the special ones, and its form for the graph."""

import abc
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from beam_pipeline.jobs.pretrained.families import LANGUAGE, MARIAN, Family
from beam_pipeline.jobs.pretrained.files import ModelFiles
from beam_pipeline.jobs.pretrained.reference import Reference
from tpuprep.errors import TpuprepError
from tpuprep.vocabulary import format_tokens, on_one_line
from transforms.pretrained import PretrainedTokenizer
from transforms.wording import Wording

# How each role is spelt, where the files do not say.
SPELLINGS = {
    "pad": ("<pad>", "[PAD]"),
    "unk": ("<unk>", "[UNK]"),
    "bos": ("<s>",),
    "eos": ("</s>", "<|endoftext|>"),
    "cls": ("[CLS]",),
    "sep": ("[SEP]",),
    "mask": ("<mask>", "[MASK]"),
}
_CONTROL_ROLES = ("pad", "bos", "eos", "cls", "sep")

# The ids that go before a text, and those that go after it.
Frame = tuple[tuple[int, ...], tuple[int, ...]]


def cannot_reproduce(files: ModelFiles, part: object) -> TpuprepError:
    return TpuprepError(
        f"The tokeniser of {files.name} cannot be reproduced in the transform graph, because of {part}. "
        "Choose another model or vocabulary: docs/models.md lists what can be."
    )


class Published(NamedTuple):
    """One side's tokeniser, the library that it must agree with, and the ids that go around a text.

    The rest are those of `Side`: for a text whose language differs from row to row, and for a prompt.
    """

    tokenizer: PretrainedTokenizer
    reference: Reference
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    language_input: str = ""
    languages: tuple[tuple[str, int], ...] = ()
    wording: Wording = Wording()


class TokenizerFiles(abc.ABC):
    """`ids` has that of every token, and `languages` that of each language's token, by its code."""

    def __init__(self, files: ModelFiles, family: Family, ids: dict[str, int], added: Collection[str]) -> None:
        """`added` are the tokens among which any languages, and others that steer a model, are."""
        self.files, self.family, self.ids = files, family, ids
        self._steering = [
            ids[token] for token in added if family.control_token and re.fullmatch(family.control_token, token)
        ]
        candidates = (*family.language_tokens, *added) if family.language_token else ()
        matches = (re.fullmatch(family.language_token or "", token) for token in candidates)
        self.languages = {match[1]: ids[match[0]] for match in matches if match and match[0] in ids}

    def role(self, name: str) -> int | None:
        """The id of the token for a role, such as "eos", if there is one."""
        spellings = (self.files.special_token(name), *SPELLINGS[name])
        return next((self.ids[spelling] for spelling in spellings if spelling and spelling in self.ids), None)

    def frame(self, language: int | None = None) -> Frame:
        """Without a language, its place is left out."""

        def ids_of(roles: Sequence[str]) -> Iterator[int]:
            for role in roles:
                if (number := language if role == LANGUAGE else self.role(role)) is not None:
                    yield number
                elif role != LANGUAGE:
                    raise cannot_reproduce(self.files, f"its lack of a {role}_token")

        return tuple(ids_of(self.family.before)), tuple(ids_of(self.family.after or ()))

    def published(self, size: int | None = None, more: Mapping[int, str] | None = None) -> Published:
        """For a model with `size` ids. `more` are further tokens that steer it, which its files may lack."""
        named = {**(more or {}), **{number: token for token, number in self.ids.items()}}
        tokens = [named.get(number, "") for number in range(max(size or 0, max(named) + 1))]
        # Marian's languages are written in the text, and no text may give an id that the model lacks.
        languages = () if self.family == MARIAN else self.languages.values()
        steering = [*map(self.role, _CONTROL_ROLES), *itertools.chain(*self.frame()), *languages, *self._steering]
        steering += [*(more or ()), *range(size or len(tokens), len(tokens))]
        tokenizer, reference = self._compiled(tokens, frozenset(number for number in steering if number is not None))
        return Published(dataclasses.replace(tokenizer, vocabulary=format_tokens(map(on_one_line, tokens))), reference)

    @abc.abstractmethod
    def _compiled(self, tokens: Sequence[str], control_ids: frozenset[int]) -> tuple[PretrainedTokenizer, Reference]:
        """`tokens` has the token of each id."""
