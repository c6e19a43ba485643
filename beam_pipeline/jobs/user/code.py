"""Loading a function of the user's, getting it to the workers, and saying where it has failed."""

import ast
import dataclasses
import functools
import hashlib
import importlib
import inspect
import linecache
import marshal
import os
import pickle
import re
import sys
import sysconfig
import tempfile
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from beam_pipeline.settings.options import UserFunction, function_name
from tpuprep.errors import TpuprepError, UsageError, suggest

_LOADING = threading.RLock()
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_OURS = ("beam_pipeline", "launch", "tpuprep", "transforms")
# The module of each version of the user's code that this process has loaded, by its digest.
_loaded: dict[str, types.ModuleType] = {}


@dataclasses.dataclass(frozen=True)
class UserCode:
    """A function that the user named. It is made on the launcher, and carries its files with it.

    Attributes:
        option: The flag that named it.
        place: Its file on the launcher, or the module to import.
        sources: For a file, its text and that of the modules beside it which it imports, by their relative paths.
        pickled: The function itself, where it came from Python.
        digest: Changes when the code does.
    """

    option: str
    place: str
    name: str
    digest: str
    sources: Mapping[str, bytes] = dataclasses.field(default_factory=dict, repr=False)
    pickled: bytes | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def load(cls, option: str, value: UserFunction) -> "UserCode":
        if callable(value):
            place, _, name = function_name(value).partition(":")
            place = inspect.getfile(value) if inspect.isfunction(value) else place
            try:
                pickled = cloudpickle.dumps(value)
            except (TypeError, pickle.PicklingError) as error:
                raise UsageError(
                    f"{option}: {name} cannot be sent to workers ({error}). Open such things inside it."
                ) from None
            digest = _digest([pickled, _fingerprint(value), *_sources_near(inspect.getmodule(value)).values()])
            return cls(option, place, name, digest, pickled=pickled)
        place, _, name = value.rpartition(":")
        if not (place and name.isidentifier()):
            raise UsageError(f"{option} takes FILE.py:NAME or package.module:NAME, and got {value!r}.")
        if place.endswith(".py") and not os.path.isfile(place):
            raise UsageError(f"{option}: {place} does not exist, or is not on this machine. Check the path.")
        code = cls(option, place, name, "")
        try:
            with _LOADING:
                module = _run_file(place) if place.endswith(".py") else _imported(place)
        except Exception as error:
            raise code.failure(error, f"{option} {value} cannot be loaded") from None
        if not callable(getattr(module, name, None)):
            functions = [member_name for member_name, member in vars(module).items() if inspect.isfunction(member)]
            raise UsageError(f"{option}: {place} has no function {name}.{suggest(name, functions)}")
        sources = _sources_near(module)
        digest = _digest([name.encode(), *sources.values()])
        _loaded[digest] = module
        return cls(option, place, name, digest, sources if place.endswith(".py") else {})

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        if self.pickled:
            return pickle.loads(self.pickled)
        with _LOADING:
            if self.digest not in _loaded:
                _loaded[self.digest] = self._unpacked() if self.sources else _imported(self.place)
        return getattr(_loaded[self.digest], self.name)

    def failure(self, error: BaseException, what: str) -> TpuprepError:
        """The user's own exception as a message, with the last line of theirs that it passed through."""
        told = "".join(traceback.format_exception(error))
        lines = re.findall(r'File "([^"\n]+)", line (\d+)', told)
        file = os.path.basename(self.place) if self.place.endswith(".py") else f"{self.place.rpartition('.')[2]}.py"
        in_file = [(path, line) for path, line in lines if os.path.basename(path) == file and not _is_ours(path)]
        where = (
            f" at {self.place if self.place.endswith('.py') else in_file[-1][0]}:{in_file[-1][1]}" if in_file else ""
        )
        cause = str(error).strip()
        # TensorFlow puts its own account of the stack before the cause.
        cause = (
            cause.rpartition("\n\n")[2].strip()
            if cause.startswith("in user code")
            else f"{type(error).__name__}: {cause}"
        )
        return TpuprepError(f"{what}{where}: {' '.join(cause.split())[:500].rstrip('.:')}. Mend it there.")

    def _unpacked(self) -> types.ModuleType:
        """On a worker, the files are written to a folder of their own, so that they can import each other."""
        folder = Path(_scratch().name, self.digest)
        for relative, content in self.sources.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
        return _run_file(str(folder / os.path.basename(self.place)))


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tpuprep-")


def _run_file(path: str) -> types.ModuleType:
    """Runs a file as Python would a script, with its folder on the path. Its text is read anew each time."""
    module = types.ModuleType(f"tpuprep_user_{hashlib.sha256(path.encode()).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = path, module
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)
    linecache.checkcache(path)
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module


def _imported(name: str) -> types.ModuleType:
    if os.getcwd() not in sys.path:  # As `python -m` has it.
        sys.path.append(os.getcwd())
    return importlib.import_module(name)


def _is_ours(path: str) -> bool:
    return Path(path).is_relative_to(Path(__file__).parents[2])


def _sources_near(module: types.ModuleType | None) -> dict[str, bytes]:
    """The text of a module, and of those of the user's own that it imports, directly or through each other."""
    if not (module and (path := getattr(module, "__file__", None)) and path.endswith(".py") and os.path.isfile(path)):
        return {}
    root = Path(path).parents[module.__name__.count(".") + (Path(path).name == "__init__.py")]
    package, sources, waiting = module.__name__.partition(".")[0], {}, [Path(path)]
    while waiting:
        file = waiting.pop()
        if (relative := file.relative_to(root).as_posix()) in sources:
            continue
        sources[relative] = file.read_bytes()
        for name in _imports(sources[relative], relative):
            top, parts = name.partition(".")[0], name.split(".")
            if top not in _OURS and (top == package or not str(root).startswith(_INSTALLED)):
                stems = (root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1))
                waiting += (
                    candidate
                    for stem in stems
                    for candidate in (Path(f"{stem}.py"), stem / "__init__.py")
                    if candidate.is_file()
                )
    return dict(sorted(sources.items()))


def _imports(source: bytes, relative: str) -> Iterator[str]:
    """Every name that a file's import statements could mean as a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = relative.split("/")[: -node.level] if node.level else []
            yield from (".".join([*above, *filter(None, [node.module]), alias.name]) for alias in node.names)


def _fingerprint(function: Callable[..., Any]) -> bytes:
    """A function from Python may have no file, and may hold values. One that shows only its address counts as new."""
    if not inspect.isfunction(function):
        return repr(function).encode()
    found = inspect.getclosurevars(function)
    values = [function.__defaults__, function.__kwdefaults__, found.nonlocals, found.globals]
    return marshal.dumps(function.__code__, 2) + repr(values).encode()


def _digest(contents: list[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()[:24]
