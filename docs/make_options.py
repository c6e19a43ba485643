"""Writes options.md from the settings' declarations. Usage: python docs/make_options.py"""

import dataclasses
from pathlib import Path

from beam_pipeline.settings import JOBS
from beam_pipeline.settings.options import flag
from launch.arguments import COMMAND_FLAGS, help_of, value_of

INTRODUCTION = """# Options

Made from `beam_pipeline/settings/` by `docs/make_options.py`.

- A switch such as `--ctc` has the opposite `--no-ctc`. Nothing may be abbreviated.
- Beam's own options pass through in Beam's spelling. An option that neither knows is an error.
- Exit status: 0 done, 1 failed, 2 bad usage, 130 interrupted.
- `--config FILE` takes the same names as YAML keys, with `-` or `_`, and Beam's options too. Paths in it are relative
  to the working directory. It also takes a `dataset.json`, whose settings then make the same dataset again.
- `--reuse-transform DIR` fixes everything that the graph computes, and a flag that contradicts it is an error.
  Compression, packing, buckets, `--long-clips`, `--truncate` and `--subsampling` default to the earlier run's, and
  its columns and label pattern are tried first.
- `--dry-run` reads for about three seconds and runs the real steps on a sample, locally. An archive is unpacked to a
  temporary folder first, which takes as long as it takes.
"""


def page() -> str:
    rows: dict[str, list[str]] = {"all jobs": [f"| `{name}` | {text} |" for name, text in COMMAND_FLAGS.items()]}
    fields = {field.name: (kind, field) for kind in JOBS.values() for field in dataclasses.fields(kind)}
    for name, (kind, field) in fields.items():
        jobs = [job for job, other in JOBS.items() if hasattr(other(), name)]
        text = "The corpus layout; each job's page lists them" if name == "format" else help_of(kind, field)
        usage = f"{flag(name)} {value_of(field)}".strip().replace("|", "\\|")
        rows.setdefault("all jobs" if len(jobs) == len(JOBS) else ", ".join(jobs), []).append(f"| `{usage}` | {text} |")
    tables = (
        f"\n## For {jobs}\n\n| Option | Meaning |\n|---|---|\n" + "\n".join(lines) + "\n"
        for jobs, lines in rows.items()
    )
    return INTRODUCTION + "".join(tables)


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), encoding="utf-8")
