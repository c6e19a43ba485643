"""A reader in a package of its own."""

from tests.helpers import write

READER = """
import pathlib
import beam_pipeline
pathlib.Path(__file__).with_name("loaded").touch()

class Sidecars(beam_pipeline.Reader):
    name, jobs = "sidecars", ["asr"]

    def read(self, section):
        for clip in sorted(pathlib.Path(section.path).glob("*.wav")):
            row = {"id": clip.name, "location": str(clip), "audio": str(clip), "mood": "calm"}
            if (text := clip.with_suffix(".lab")).exists():
                yield row | {"transcript": text.read_text()}
            else:
                yield row | {"reason": "no_transcript", "detail": f"{text} does not exist"}
"""


def install_reader(site, monkeypatch):
    """A package with a reader, as it lies once it is installed."""
    write(site / "sidecar_reader.py", READER)
    write(site / "sidecars-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sidecars\nVersion: 1\n")
    write(site / "sidecars-1.dist-info/entry_points.txt", "[tpuprep.readers]\nsidecars = sidecar_reader:Sidecars\n")
    monkeypatch.syspath_prepend(site)
    return site
