"""Packaging. Exact versions of everything are in beam_pipeline/runners/pins.txt and requirements-dev.txt."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
PACKAGES = ["beam_pipeline", "launch", "tpuprep", "transforms"]
TORCH = ["accelerate>=1", "torch>=2.4", "transformers>=5"]  # What Transformers' Trainer needs.
MODELS = [*TORCH, "onnxruntime>=1.17", "rapidfuzz>=3", "scipy>=1.12", "silero-vad>=6.3", "unicode-rbnf>=2.3"]

setup(
    name="tpuprep",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "tpuprep/__init__.py").read_text())[0],
    description="Speech and translation corpora to TPU-ready TFRecords, with Apache Beam and tf.Transform",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11,<3.14",
    packages=find_packages(include=[pattern for name in PACKAGES for pattern in (name, f"{name}.*")]),
    package_data={
        "beam_pipeline.runners": ["pins.txt"],
        "beam_pipeline.dataset.report": ["*.html"],
        "tpuprep": ["py.typed"],
    },
    install_requires=[
        # These five must be the same on the launcher and on every worker.
        "apache-beam[gcp]==2.78.0",
        "tensorflow==2.21.0",
        "tensorflow-text==2.21.1",
        "tensorflow-transform==1.21.0",
        "tfx-bsl==1.21.0",
        "av>=18",
        "babel>=2.14",
        "cloudpickle>=3",
        "duckdb>=1.2",
        "fsspec>=2024.2",
        "ftfy>=6.3",
        "google-crc32c>=1.7",
        "huggingface-hub>=1",
        "ijson>=3.2",
        "jinja2>=3.1",
        "langcodes>=3.5.1",
        "ml-dtypes<0.7",  # TensorFlow's own need. Importing 0.7 takes over a hundred times as long as 0.6.
        "numpy>=2",
        "py3langid>=0.4",
        "pyarrow>=20",
        "pyyaml>=6",
        "rich>=13",
        "sentencepiece>=0.2.1,<0.2.3",  # 0.2.3 reads its own files only with a newer protobuf than TensorFlow allows.
        "soundfile>=0.13",
        "soxr>=1",
        "srt>=3.5",
        "tokenizers>=0.22,<1",  # Transformers 5, which users install beside it, does not take 1.
        "webvtt-py>=0.5",
        "xxhash>=3.5",
    ],
    extras_require={"jax": ["grain>=0.2.9"], "torch": TORCH, "models": MODELS},
    entry_points={"console_scripts": ["tpuprep = launch.cli:entry"]},
)
