"""The cleaning of text that a user asks for: of tensors in the saved graph, and of lists when scoring."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from tpuprep.text_ops import Change, Texts, text_ops_for

PUNCTUATION = r"\p{P}!-/:-@\[-`{-~"
ARROW = "=>"  # Parts a pattern from its replacement.
_TURKIC = r"(?i)(tr|tur|turkish|az|aze|azj|azerbaijani)([_-].*)?"
_TAG = r"\[[^\[\]]*\]|\{[^{}]*\}|<[^<>\s][^<>]*>|\([\pL\pM_-]+\)"
# An apostrophe, a Catalan middle dot, a Hebrew geresh or a Tibetan tsheg belongs to its word, as a point to its number.
_WORD_OR_NUMBER = r"[\pL\pM](?:['\x{2019}\x{B7}\x{5F3}\x{5F4}\x{F0B}][\pL\pM]+)+|\pN+(?:[.,:\x{66B}\x{66C}]\pN+)+"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}]"
_MARKER = "\U0010fffe"  # No character has this code point.


@dataclasses.dataclass(frozen=True)
class Cleaning:
    """The steps before a text's case is changed, in their order. Each line of a text is cleaned by itself.

    Attributes:
        case: "lower" or "upper", if that follows. Turkic languages need their dotted and dotless i changed first.
        reserved: Tokens that stay as they are.
    """

    form: str | None = None
    replacements: tuple[tuple[str, str], ...] = ()
    remove_tags: bool = False
    remove_punctuation: bool = False
    case: str | None = None
    reserved: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Cleaning":
        """From settings as `dataset.json` has them, of any release."""
        return cls(
            form=(settings.get("unicode_form") or "").upper() or None,
            replacements=tuple(rule.rpartition(ARROW)[::2] for rule in settings.get("replace", ())),
            remove_tags=settings.get("remove_tags", False),
            remove_punctuation=settings.get("remove_punctuation", False),
            case="lower" if settings.get("lowercase") else "upper" if settings.get("uppercase") else None,
            reserved=tuple(settings.get("reserved_tokens", ())),
        )

    @property
    def edits(self) -> bool:
        """Whether it changes more than case."""
        return bool(self.form or self.replacements or self.remove_tags or self.remove_punctuation)

    @property
    def decomposes(self) -> bool:
        return self.form in ("NFD", "NFKD")

    def __call__(self, texts: Texts, languages: Texts = "") -> Texts:
        """`languages` has a code for each text, or one for all."""
        ops = text_ops_for(texts)
        if self.edits:
            texts = ops.by_line(texts, self._edited)
        if not self.case or (isinstance(languages, str) and not is_turkic(languages)):
            return texts
        return ops.where_language(_TURKIC, languages, self._but_for_reserved(texts, self._with_turkic_i), texts)

    def for_scoring(self, texts: Sequence[str], languages: Sequence[str] | str, split_punctuation: bool) -> list[str]:
        """With what a tokeniser adds: the case itself, one Unicode form, and one space between words."""

        def cased(some: Texts) -> Texts:
            some = text_ops_for(some).upper(some) if self.case == "upper" else some
            return with_options(some, self.case == "lower", split_punctuation)

        cleaned = self._but_for_reserved(self(list(texts), languages), cased)
        return [" ".join(unicodedata.normalize("NFD" if self.decomposes else "NFC", text).split()) for text in cleaned]

    def mended(self, texts: Texts) -> Texts:
        """The first steps, which leave punctuation as it is."""
        ops = text_ops_for(texts)
        if self.form:
            texts = ops.normalize(texts, self.form)
        for pattern, rewrite in self.replacements:
            texts = ops.replace(texts, pattern, rewrite)
        if self.remove_tags:
            texts = self._but_for_reserved(texts, lambda some: ops.replace(some, _TAG, " "))
        return texts

    def _edited(self, texts: Texts) -> Texts:
        ops, texts = text_ops_for(texts), self.mended(texts)
        if self.remove_punctuation:
            texts = self._but_for_reserved(texts, _without_punctuation)
        if self.replacements or self.remove_tags or self.remove_punctuation:
            texts = ops.strip(ops.replace(texts, "  +", " "))
        return texts

    def _with_turkic_i(self, texts: Texts) -> Texts:
        ops = text_ops_for(texts)
        if self.case == "upper":
            return ops.replace(texts, "i", "\u0130")
        return ops.replace(ops.replace(texts, "\u0130|I\u0307", "i"), "I", "\u0131")

    def _but_for_reserved(self, texts: Texts, change: Change) -> Texts:
        return (
            text_ops_for(texts).around(self.reserved, texts, change, spaced=False) if self.reserved else change(texts)
        )


def is_turkic(language: str) -> bool:
    return bool(re.fullmatch(_TURKIC, language))


def _without_punctuation(texts: Texts) -> Texts:
    """It becomes a space, but within Chinese and Japanese. Marks, joiners and symbols are no punctuation."""
    ops = text_ops_for(texts)
    for _ in range(2):  # Matches cannot overlap, so the first pass leaves every other one.
        texts = ops.replace(texts, rf"({_UNSPACED})\pP+({_UNSPACED})", r"\1\2")
    # RE2 cannot look around, so the marker goes after what stays, and before what goes.
    texts = ops.replace(texts, rf"({_WORD_OR_NUMBER})|(\pP)", rf"\1{_MARKER}\2")
    return ops.replace(ops.replace(texts, rf"{_MARKER}\pP", " "), _MARKER, "")


def with_options(texts: Texts, lowercase: bool, split_punctuation: bool) -> Texts:
    ops = text_ops_for(texts)
    texts = ops.lower(texts) if lowercase else texts
    return ops.replace(texts, f"[{PUNCTUATION}]", r" \0 ") if split_punctuation else texts
