"""The public surface, of which surface.txt is the snapshot."""

import dataclasses
import inspect

import beam_pipeline
import tpuprep
from launch.arguments import make_parser


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name}{position}{default})"


def surface():
    for module in (tpuprep, beam_pipeline):
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            item = getattr(module, name)
            if item is tpuprep.PreparedData:
                for member, value in vars(item).items():
                    if not member.startswith("_"):
                        yield f"{path}.{member}"
                        yield from parameters(f"{path}.{member}", value) if callable(value) else ()
            elif item is beam_pipeline.Reader:
                yield from (f"{path}.{name}" for name in ("name", "jobs", "input", "warnings"))
                for name in ("__init__", "recognises", "sections", "read", "describe", "uses"):
                    yield from parameters(f"{path}.{name}", getattr(item, name))
            elif item is beam_pipeline.Input:
                yield from (f"{path}.{name}" for name in ("path", "target", "text_file"))
            elif item is beam_pipeline.Section:
                yield from list(parameters(path, item))[:2]
            elif inspect.isfunction(item) or dataclasses.is_dataclass(item):
                yield from parameters(path, item)
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        yield from (f"tpuprep {command} {flag}" for action in parser._actions for flag in action.option_strings)
