import importlib.util
import os
import platform
import shutil
import subprocess
import sys

from benchmarks import (
    changes,
    containers,
    engine,
    false_alarms,
    growth,
    loader,
    scale,
    scoring,
    segmenting,
    speed,
    workers,
)
from benchmarks.corpora import ROOT
from benchmarks.measure import CORES, OUT
from benchmarks.real_corpora import NoSamples


def faults() -> None:
    shutil.rmtree(ROOT / "faults", ignore_errors=True)
    subprocess.run([sys.executable, "-m", "benchmarks.faults", ROOT / "faults", "20"], check=True)


EVERY = [speed.keywords, speed.kaldi, speed.asr, speed.translation, speed.sentencepiece]
EVERY += [speed.mp3, speed.opus, speed.whisper, speed.compact, speed.t5, speed.findings]
EVERY += [changes.catalog, changes.correction, changes.update_growth, changes.lookup]
EVERY += [workers.workers, growth.growth, growth.text_growth, faults, loader.loader]
EVERY += [containers.containers, containers.container_growth, engine.flink, scale.scale, false_alarms.false_alarms]
OF_MODELS = [scoring.wrong_transcripts, scoring.wrong_translations, scoring.score, scoring.score_growth]
OF_MODELS += [segmenting.align, segmenting.align_in_noise, segmenting.transcribe, segmenting.segment_growth]
BY_NAME = {benchmark.__name__: benchmark for benchmark in [*EVERY, *OF_MODELS]}

if unknown := set(sys.argv[1:]) - set(BY_NAME):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {' '.join(BY_NAME)}")
os.sched_setaffinity(0, CORES)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
print(f"{platform.platform()}, Python {platform.python_version()}, {len(CORES)} cores")
for name in sys.argv[1:] or BY_NAME:
    if BY_NAME[name] in OF_MODELS and not importlib.util.find_spec("torch"):
        subprocess.run(["make", "--silent", "setup-models"], check=True)
        subprocess.run([".venv-models/bin/python", "-m", "benchmarks", name], check=True)
        continue
    print(name, flush=True)
    try:
        BY_NAME[name]()
    except NoSamples as error:
        print(f"  Skipped: {error}")
shutil.rmtree(OUT, ignore_errors=True)
