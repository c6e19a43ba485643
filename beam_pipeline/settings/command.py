"""From settings back to the command that gives them."""

import dataclasses
import typing

from beam_pipeline.settings.base import Settings
from beam_pipeline.settings.options import default_of, flag, function_name

_OF_ONE_RUN = ("output", "local_workers", "overwrite", "wait")


def command_of(settings: Settings) -> list[str]:
    """Its words, without `--output`. It has the options that the user gave."""
    words = ["tpuprep", settings.job]
    for field in dataclasses.fields(settings):
        name, value = field.name, getattr(settings, field.name)
        is_default = value == default_of(field)
        if name in _OF_ONE_RUN or not settings.given(name) or (is_default and typing.get_origin(field.type)):
            continue
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
            continue
        items = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        items = items if isinstance(items, list | tuple) else [function_name(value) if callable(value) else value]
        for text in map(str, items) if field.metadata["option"].repeated else [",".join(map(str, items))]:
            words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return words
