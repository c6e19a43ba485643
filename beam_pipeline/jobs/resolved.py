"""The settings of a run, resolved once: from the user's, a reused dataset's, a model's and the job's own rules."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from beam_pipeline.files import storage
from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.kinds import KINDS
from beam_pipeline.jobs.pretrained.choice import open_model
from beam_pipeline.jobs.pretrained.files import is_path
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.reuse import Earlier, with_earlier
from beam_pipeline.jobs.user.code import UserCode
from beam_pipeline.settings import Settings
from beam_pipeline.settings.options import flag, is_function
from beam_pipeline.settings.splits import parse_input
from beam_pipeline.settings.text import TextSettings


@dataclasses.dataclass(frozen=True)
class Resolved:
    """Only what the data decides, such as the length of the longest clip, is still open.

    Attributes:
        settings: The values that the run uses.
        given: The user's own, with absolute paths, for the printed command.
        implied: The value that each setting has or would have where the user says nothing of it.
        code: The user's functions, by their settings.
    """

    settings: Settings
    given: Settings
    implied: Mapping[str, Any]
    code: Mapping[str, UserCode]
    earlier: Earlier | None
    model: Model | None

    @property
    def digest(self) -> str:
        """What is implied is left out, so that a release with a new option still knows an old run."""
        values = {name: value for name, value in self.settings.to_dict().items() if value != self.implied[name]}
        return digest_of([self.settings.job, values | {name: code.digest for name, code in self.code.items()}])


def resolve(given: Settings) -> Resolved:
    given = with_absolute_paths(given)
    stated, earlier = with_earlier(given)
    inputs.check_paths(stated)
    functions = [field.name for field in dataclasses.fields(stated) if is_function(field)]
    code = {name: UserCode.load(flag(name), value) for name in functions if (value := getattr(stated, name))}
    settings, model = stated, None
    if isinstance(stated, TextSettings) and stated.model:
        model = open_model(stated, earlier)
        settings = model.completed(stated)
    by_rule = KINDS[given.job].implied(settings)
    implied, stated_values = type(given)().to_dict(), stated.to_dict()
    for name, value in (settings.to_dict() | by_rule).items():
        if stated_values[name] == implied[name]:
            implied[name] = value
    settings = settings.changed(**{name: value for name, value in by_rule.items() if not stated.given(name)})
    return Resolved(settings, given, implied, code, earlier, model)


def with_absolute_paths(settings: Settings) -> Settings:
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        declared, value = field.metadata["option"], getattr(settings, field.name)
        if is_function(field) and isinstance(value, str) and value.rpartition(":")[0].endswith(".py"):
            changes[field.name] = os.path.abspath(os.path.expanduser(value))
        elif value and (declared.path or (field.name == "model" and is_path(value))):
            changes[field.name] = (
                [_absolute(text, declared.metavar) for text in value] if declared.repeated else storage.absolute(value)
            )
    return settings.changed(**changes)


def _absolute(text: str, form: str) -> str:
    """One item of a list whose form is PATH=NAME or [SPLIT=]PATH."""
    if form.startswith("PATH="):
        path, _, name = text.rpartition("=")
        return f"{storage.absolute(path)}={name}"
    split, path = parse_input(text)
    return f"{split + '=' if split else ''}{storage.absolute(path)}"


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
