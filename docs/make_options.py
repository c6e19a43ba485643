"""Writes options.md from the settings' declarations. Usage: python docs/make_options.py"""

import dataclasses
import re
from pathlib import Path

from beam_pipeline.settings import JOBS
from beam_pipeline.settings.options import COLUMN, flag
from beam_pipeline.settings.segment import SegmentSettings
from launch.arguments import COMMAND_FLAGS, help_of, value_of

INTRODUCTION = """# Options

Made from `beam_pipeline/settings/` by `make generated`.

- A switch such as `--ctc` has the opposite `--no-ctc`. Nothing may be abbreviated.
- A `COLUMN` is a name, or a number from 1. [`none` turns it off](inputs.md#columns), unless the job needs it.
- Beam's own options pass through in Beam's spelling. An option that neither knows is an error. `--update` is
  tpuprep's: Beam's is for streaming jobs.
- Exit status: 0 done, 1 failed, 2 bad usage, 130 interrupted.
- `--config FILE` takes the same names as YAML keys, with `-` or `_`, and Beam's options too. Paths in it are relative
  to the working directory. It also takes a `dataset.json`, whose settings then make the same dataset again.
  Code that it names is [not loaded](own-steps.md#naming-a-function).
- `--reuse-transform DIR` fixes everything that the graph computes, and a flag that contradicts it is an error.
  Compression, packing, buckets, `--long-clips`, `--truncate` and `--subsampling` default to the earlier run's, and
  its columns and label pattern are tried first.
- `--dry-run` reads for about three seconds and runs the real steps on a sample, locally. An archive is unpacked to a
  temporary folder first, which takes as long as it takes. With `--update`, it indexes the whole corpus and says what
  would change.
- The options of `inspect`, `remove`, `subset` and `export` are in [catalog.md](catalog.md), and those of `score`
  in [score.md](score.md). Each also has a `--help`.
"""


def page() -> str:
    rows: dict[str, list[str]] = {"all jobs": [f"| `{name}` | {text} |" for name, text in COMMAND_FLAGS.items()]}
    # Jobs share a row where they declare a flag alike.
    jobs_of: dict[tuple[str, str], list[str]] = {}
    for job, kind in JOBS.items():
        for field in dataclasses.fields(kind):
            usage = f"{flag(field.name)} {value_of(field)}".strip().replace("|", "\\|")
            text = "The corpus layout; each job's page lists them" if field.name == "format" else help_of(kind, field)
            jobs_of.setdefault((usage, text), []).append(job)
    for (usage, text), jobs in jobs_of.items():
        rows.setdefault("all jobs" if len(jobs) == len(JOBS) else ", ".join(jobs), []).append(f"| `{usage}` | {text} |")
    for field in dataclasses.fields(SegmentSettings):
        usage = f"{flag(field.name)} {value_of(field)}".strip()
        rows.setdefault("segment", []).append(f"| `{usage}` | {help_of(SegmentSettings, field)} |")
    tables = (
        f"\n## For {jobs}\n\n| Option | Meaning |\n|---|---|\n" + "\n".join(lines) + "\n"
        for jobs, lines in rows.items()
    )
    return INTRODUCTION + re.sub(f": {COLUMN}(, or none)?", "", "".join(tables))  # The introduction says that once.


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), encoding="utf-8")
