"""The words that go around a text before it is tokenised: a prefix, or a prompt."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from transforms.recipe import fixed_lookup
from transforms.text import WHITESPACE

_SPACES = rf"[{WHITESPACE}\x1c-\x1f]+"  # Those that Python, and so a chat template, strips.


@dataclasses.dataclass(frozen=True)
class Wording:
    """It is false if it leaves a text as it is.

    Attributes:
        languages: For each input of the graph that is named in braces in `before` or `after`, each code with its name.
        strips: Whether the text loses its whitespace at its start, and at its end.
    """

    before: str = ""
    after: str = ""
    languages: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()
    strips: tuple[bool, bool] = (False, False)

    def __bool__(self) -> bool:
        return self != Wording()

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """Each with the codes that it takes."""
        return {name: tuple(code for code, _ in names) for name, names in self.languages}

    def around(self, texts: tf.Tensor, inputs: Mapping[str, Any]) -> tf.Tensor:
        for pattern, applies in zip((f"^{_SPACES}", f"{_SPACES}$"), self.strips, strict=True):
            texts = tf.strings.regex_replace(texts, pattern, "") if applies else texts
        if not (self.before or self.after):
            return texts
        filled = {f"{{{name}}}": _names_of(inputs[name], dict(names)) for name, names in self.languages}
        before, after = (
            [filled.get(part, part) for part in re.split(r"(\{\w+\})", words) if part]
            for words in (self.before, self.after)
        )
        return tf.strings.join([*before, texts, *after])


def _names_of(codes: tf.Tensor, names: Mapping[str, str]) -> tf.Tensor:
    return tf.gather(tf.constant(["", *names.values()]), tf.reshape(fixed_lookup(list(names)).ids(codes), [-1]) + 1)
