"""The loader alone, for the machine that trains. It is the package `tpuprep` of the whole, so install one or the other.

Its bounds are loose, so that pip leaves the NumPy and protobuf of an installed TensorFlow as they are.
"""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).resolve().parent.parent

setup(
    name="tpuprep-loader",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "tpuprep/__init__.py").read_text())[0],
    description="Batches from the datasets that tpuprep writes, with TensorFlow or without it",
    python_requires=">=3.10",
    packages=find_packages(ROOT, include=["tpuprep", "tpuprep.*"]),
    package_dir={"tpuprep": "../tpuprep"},
    package_data={"tpuprep": ["py.typed"]},
    install_requires=["google-crc32c>=1.5", "numpy>=1.23", "protobuf>=3.20"],
    extras_require={
        "audio": ["av", "soundfile>=0.13", "soxr"],
        "jax": ["google-cloud-storage>=2", "grain>=0.2.9", "ml-dtypes"],
        "torch": ["accelerate>=1", "google-cloud-storage>=2", "pyarrow", "torch>=2.4", "transformers>=5"],
    },
)
