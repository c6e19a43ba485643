"""The string operations that cleaning needs, under the same names for a tensor and for a list of texts.

Patterns are RE2's in both. For lists that comes from Arrow, so that scoring needs no TensorFlow.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tpuprep.installed import require

Texts = Any  # A tensor of strings, or a list.
Change = Callable[[Texts], Texts]


def text_ops_for(texts: Texts) -> Any:
    """`around` changes texts but for some tokens. With `spaced`, each of those becomes a word of its own."""
    return _for_lists() if isinstance(texts, list) else _for_tensors()


def any_token(tokens: tuple[str, ...]) -> str:
    """A pattern that prefers the longest."""
    return "|".join("".join(rf"\x{{{ord(c):x}}}" for c in token) for token in sorted(tokens, key=len, reverse=True))


@functools.cache
def _for_lists() -> Any:
    def replace(texts: list[str], pattern: str, rewrite: str) -> list[str]:
        require("pyarrow", "This dataset's cleaning")
        import pyarrow as pa
        import pyarrow.compute as pc

        return pc.replace_substring_regex(pa.array(texts, pa.large_string()), pattern, rewrite).to_pylist()

    def in_parts(parts: list[list[str]], change: Change, every: int, joint: str) -> list[str]:
        changed = iter(change([part for some in parts for part in some[::every]]))
        return [joint.join(part if n % every else next(changed) for n, part in enumerate(some)) for some in parts]

    def around(tokens: tuple[str, ...], texts: list[str], change: Change, spaced: bool) -> list[str]:
        pattern = re.compile(f"({'|'.join(map(re.escape, sorted(tokens, key=len, reverse=True)))})")
        return in_parts([pattern.split(text) for text in texts], change, 2, " " * spaced)

    def where_language(pattern: str, languages: Sequence[str] | str, texts: list[str], others: list[str]) -> list[str]:
        codes = [languages] * len(texts) if isinstance(languages, str) else languages
        rows = zip(codes, texts, others, strict=True)
        return [text if re.fullmatch(pattern, code) else other for code, text, other in rows]

    return SimpleNamespace(
        around=around,
        by_line=lambda texts, change: in_parts([text.split("\n") for text in texts], change, 1, "\n"),
        lower=lambda texts: [text.lower() for text in texts],
        normalize=lambda texts, form: [unicodedata.normalize(form, text) for text in texts],
        replace=replace,
        strip=lambda texts: [text.strip(" \t\n\r\v\f") for text in texts],
        upper=lambda texts: [text.upper() for text in texts],
        where_language=where_language,
    )


@functools.cache
def _for_tensors() -> Any:
    import tensorflow as tf
    import tensorflow_text

    def recased(change: Callable[..., tf.Tensor], texts: tf.Tensor) -> tf.Tensor:
        """The ops for case stop at a NUL, so a code point that is no character stands in."""
        texts = change(tf.strings.regex_replace(texts, r"\x00", "\U0010ffff"), encoding="utf-8")
        return tf.strings.regex_replace(texts, "\U0010ffff", "\0")

    def by_line(texts: tf.Tensor, change: Change) -> tf.Tensor:
        lines = tf.strings.split(texts, "\n")
        return tf.strings.unsorted_segment_join(change(lines.values), lines.value_rowids(), tf.size(texts), "\n")

    def around(tokens: tuple[str, ...], texts: tf.Tensor, change: Change, spaced: bool) -> tf.Tensor:
        parts = tensorflow_text.regex_split(texts, any_token(tokens), any_token(tokens))
        is_token = tf.strings.regex_full_match(parts.values, any_token(tokens))
        values = tf.where(is_token, parts.values, change(parts.values))
        return tf.strings.unsorted_segment_join(values, parts.value_rowids(), tf.size(texts), " " * spaced)

    def where_language(pattern: str, languages: tf.Tensor | str, texts: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.strings.regex_full_match(languages, pattern), texts, others)

    return SimpleNamespace(
        around=around,
        by_line=by_line,
        lower=functools.partial(recased, tf.strings.lower),
        normalize=tensorflow_text.normalize_utf8,
        replace=tf.strings.regex_replace,
        strip=tf.strings.strip,
        upper=functools.partial(recased, tf.strings.upper),
        where_language=where_language,
    )
