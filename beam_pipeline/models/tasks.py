"""A piece of work for a model. What comes of it is saved under a name that stands for it, so a run can resume."""

import hashlib
import json
from collections.abc import Hashable
from typing import Any, ClassVar

from beam_pipeline.files import storage


class ModelTask:
    """A subclass must pickle.

    Attributes:
        method: That of the model which it calls.
        stage: What the progress calls it.
        group: The tasks of one group come together afterwards.
        amount: What it adds to the progress.
        name: Stands for its input.
    """

    method: str
    stage: ClassVar[str]
    group: int
    amount: int
    name: str

    def arguments(self) -> tuple[Any, ...]:
        """Those of the method. It may raise `BadAudio`, which is then saved as the `reason` and the `detail`."""
        raise NotImplementedError

    def result(self, output: Any) -> dict[str, Any]:
        """As JSON has it. One with a `reason` is not taken up by a later run."""
        raise NotImplementedError


def name_for(*inputs: Hashable) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def saved_result(path: str) -> dict[str, Any]:
    return json.loads(storage.read(path))
