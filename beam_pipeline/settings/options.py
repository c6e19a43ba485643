"""How a setting is declared, and how a flag's text, a YAML value or a Python value becomes its type."""

import dataclasses
import enum
import math
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tpuprep.errors import UsageError, suggest

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Scope(enum.Enum):
    """What a setting acts on, which decides what `--reuse-transform` and a resumed run do with it."""

    RUN = "How the run goes; the dataset does not depend on it"
    DATA = "Which examples go where"
    READING = "How the corpus is read; a reused transform tries the earlier value first"
    STORAGE = "How examples are fitted and stored; a reused transform takes the earlier value as its default"
    GRAPH = "What the graph computes; a reused transform fixes it"


RUN, DATA, READING, STORAGE, GRAPH = Scope
COLUMN = "a name, or a number from 1"
# FILE.py:NAME or package.module:NAME; from Python, also the function itself.
UserFunction = str | Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Option:
    """What is declared about a setting, beside its type and its default.

    Attributes:
        repeated: The list takes one flag for each item, since its items may hold commas.
        path: The value holds a path, which is made absolute before a run.
        fixed: An append or an update cannot change it, since old and new records would not go together.
        filters: It drops inputs, and an append goes on dropping them unless it is told otherwise.
        of_one_run: An append never takes it from an earlier run, even of the same input.
    """

    help: str
    scope: Scope
    metavar: str | None = None
    choices: Sequence[str] = ()
    least: float | None = None
    most: float | None = None
    repeated: bool = False
    path: bool = False
    fixed: bool = False
    filters: bool = False
    of_one_run: bool = False


def option(default: Any, scope: Scope, help: str, **details: Any) -> Any:
    metadata = {"option": Option(help, scope, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def default_of(field: dataclasses.Field[Any]) -> Any:
    return {} if field.default is dataclasses.MISSING else field.default


def is_function(field: dataclasses.Field[Any]) -> bool:
    """Whether the setting names code of the user's."""
    return field.type == UserFunction | None


def function_name(function: Callable[..., Any]) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def convert(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value in the field's type, checked against its bounds and choices."""
    kind: Any = field.type
    if is_function(field) and callable(value):
        return value
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    if value is None:
        return default_of(field)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is None:
        return _scalar(field, kind, value)
    if isinstance(value, Mapping):
        pairs = [(name, item) for name, items in value.items() for item in _several(items)]
        value = [f"{name}={item}" for name, item in pairs]
    items = _several(value)
    if not field.metadata["option"].repeated:
        split = origin is dict or isinstance(value, str)
        items = [piece.strip() for item in items for piece in str(item).split(",")] if split else items
    if origin is not dict:
        return tuple(_scalar(field, arguments[0], item) for item in items)
    converted = {}
    for item in items:
        name, equals, number = (piece.strip() for piece in item.partition("="))
        if not (name and equals) or name in converted:
            raise UsageError(
                f"{flag(field.name)} got {item!r}. Give {field.metadata['option'].metavar}, each name once."
            )
        converted[name] = _scalar(field, arguments[1], number)
    return converted


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _scalar(field: dataclasses.Field[Any], kind: type, value: Any) -> Any:
    declared, name = field.metadata["option"], flag(field.name)
    if isinstance(value, Mapping | list | tuple):
        raise UsageError(f"{name} takes a single value here, not {value!r}.")
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if kind is bool:
        if text.strip().lower() not in _TRUTH:
            raise UsageError(f"{name} is true or false, not {text!r}.")
        return _TRUTH[text.strip().lower()]
    if kind is str:
        if not text:
            raise UsageError(f"{name} got an empty value. Give one, or leave it out.")
        if declared.choices and (text := text.strip().lower()) not in declared.choices:
            choices = declared.choices
            raise UsageError(f"{name} cannot be {text!r}.{suggest(text, choices)} Give one of: {', '.join(choices)}.")
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise UsageError(f"{name} takes a {'whole ' if kind is int else ''}number, not {text!r}.")
    if declared.least is not None and number < declared.least:
        raise UsageError(f"{name} is {text}; it must be at least {declared.least:,}.")
    if declared.most is not None and number > declared.most:
        raise UsageError(f"{name} is {text}; it must be at most {declared.most:,}.")
    return kind(number)


def refuse_beam_dry_run(beam_args: Sequence[str]) -> None:
    if any(argument.partition("=")[0] == "--dry_run" for argument in beam_args):
        raise UsageError("--dry_run is Beam's, and its local runner ignores it. Use --dry-run.")
