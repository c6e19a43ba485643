"""For every transform, Beam inspects the same methods and parses the same options again: a tenth of a small run."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import core


@functools.cache
def remember_what_beam_looks_up() -> None:
    """It changes Beam for the whole process, so it suits the command, and would not suit a library."""
    inspect, signatures = core.get_function_args_defaults, weakref.WeakKeyDictionary[Any, Any]()
    view_as, views = PipelineOptions.view_as, weakref.WeakKeyDictionary[PipelineOptions, dict[type, Any]]()

    def arguments_of(function: Callable[..., Any]) -> Any:
        if not (method := getattr(function, "__func__", None)):
            return inspect(function)
        if method not in signatures:
            signatures[method] = inspect(function)
        return tuple(map(list, signatures[method]))

    @functools.wraps(view_as)
    def view_of(options: PipelineOptions, kind: Any) -> Any:
        known = views.setdefault(options, {})
        if kind not in known:
            known[kind] = view_as(options, kind)
        return known[kind]

    core.get_function_args_defaults = arguments_of
    PipelineOptions.view_as = view_of
