"""Any runner on other machines, and getting this code and its pinned versions to its workers."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import sys
import tempfile
import zipfile
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions

import tpuprep
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.runners.base import Runner, Watcher, wait_for
from tpuprep.errors import TpuprepError, UsageError

PYTHONS = ((3, 11), (3, 12), (3, 13))
_PACKAGES = ("beam_pipeline", "transforms", "tpuprep")
# A pipeline is pickled here and unpickled there, so these must be the same on both.
_MATCHED = ("apache-beam", "tensorflow", "tensorflow-text", "tensorflow-transform", "tfx-bsl")


def pins() -> list[str]:
    return (Path(__file__).parent / "pins.txt").read_text().splitlines()


def check_versions() -> None:
    if sys.version_info[:2] not in PYTHONS:
        raise TpuprepError(
            f"Workers cannot match Python {sys.version.split()[0]}. Launch from Python 3.11, 3.12 or 3.13."
        )
    for pin in pins():
        name, _, version = pin.partition("==")
        if name in _MATCHED and (installed := importlib.metadata.version(name)) != version:
            raise TpuprepError(
                f"This machine has {name} {installed}, and workers would get {version}. Run: pip install {pin}"
            )


def build_wheel(folder: str) -> str:
    """A wheel of the code that is running, which requires the exact pins.

    It is zipped here because an installed package has no setup.py, and the launcher may have no pip.
    """
    name, files = f"tpuprep-{tpuprep.__version__}", {}
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        root = Path(spec.origin).parent
        for path in sorted(root.rglob("*")):
            if path.suffix in (".py", ".txt", ".html") and path.is_file():
                files[f"{package}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    metadata = ["Metadata-Version: 2.1", "Name: tpuprep", f"Version: {tpuprep.__version__}"]
    files[f"{name}.dist-info/METADATA"] = "\n".join(
        [*metadata, *(f"Requires-Dist: {pin}" for pin in pins()), ""]
    ).encode()
    files[f"{name}.dist-info/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: tpuprep\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip('=')},{len(content)}\n"
        for path, content in files.items()
    ]
    files[f"{name}.dist-info/RECORD"] = "".join([*record, f"{name}.dist-info/RECORD,,\n"]).encode()
    with zipfile.ZipFile(f"{folder}/{name}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, content in files.items():
            wheel.writestr(member, content)
    return f"{folder}/{name}-py3-none-any.whl"


class Portable(Runner):
    """Any runner but the local one: its options pass through, and its workers get the wheel."""

    def __init__(self, beam_args: list[str], watcher: Watcher) -> None:
        super().__init__(beam_args, watcher)
        check_versions()
        self._wheel = build_wheel(self.enter_context(tempfile.TemporaryDirectory(prefix="tpuprep-")))

    def options(self, name: str) -> PipelineOptions:
        options = PipelineOptions(self.beam_args)
        setup = options.view_as(SetupOptions)
        setup.save_main_session = False  # Dataflow's default would pickle the launcher's __main__.
        if not options.view_as(WorkerOptions).sdk_container_image:  # An image brings its own copy.
            setup.extra_packages = [*(setup.extra_packages or []), self._wheel]
        return options

    def pipeline(self, name: str, stages: beam.PTransform) -> beam.Pipeline:
        try:
            pipeline = beam.Pipeline(options=self.options(name))
        except ValueError as error:
            raise UsageError(f"Beam does not accept its options: {error}") from None
        pipeline | name.capitalize() >> stages
        return pipeline

    def run(
        self, name: str, stages: beam.PTransform, workspace: Workspace, total: int | None = None, last: bool = False
    ) -> bool:
        pipeline = self.pipeline(name, stages)
        self.watcher.say(f"Running the {name} pipeline on {type(pipeline.runner).__name__}.")
        wait_for(pipeline)
        return True
