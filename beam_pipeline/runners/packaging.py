"""Getting this code and its pinned versions to workers on other machines."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import sys
import zipfile
from pathlib import Path

import tpuprep
from tpuprep.errors import TpuprepError

PYTHONS = ((3, 11), (3, 12), (3, 13))
_PACKAGES = ("beam_pipeline", "transforms", "tpuprep")
# A pipeline is pickled here and unpickled there, so these must be the same on both.
_MATCHED = ("apache-beam", "tensorflow", "tensorflow-text", "tensorflow-transform", "tfx-bsl")
OF_MODELS = ("torch", "transformers", "onnxruntime", "rapidfuzz", "silero-vad", "unicode-rbnf")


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


def build_wheel(folder: str, with_models: bool = False) -> str:
    """A wheel of the code that is running, which requires the exact pins, and this machine's versions for models.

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
    required = [
        *pins(),
        *(f"{name}=={importlib.metadata.version(name).split('+')[0]}" for name in OF_MODELS * with_models),
    ]
    metadata = ["Metadata-Version: 2.1", "Name: tpuprep", f"Version: {tpuprep.__version__}"]
    files[f"{name}.dist-info/METADATA"] = "\n".join(
        [*metadata, *(f"Requires-Dist: {pin}" for pin in required), ""]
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
