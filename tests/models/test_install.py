import os

import pytest

from tests import installing
from tests.models import joining
from tests.models.running import run, utterances


@pytest.mark.parametrize("way", installing.WAYS)
def test_the_installed_command_runs_a_model(way, corpora, tmp_path):
    command, env = installing.install(way, tmp_path, "[models]")
    starts = joining.join([path for path, _ in utterances(corpora)[:2]], tmp_path / "talk.flac", pause=3)
    run("python", *command, "segment", "--input", "talk.flac", "--output", "cut", env=os.environ | env, cwd=tmp_path)
    assert [segment["start"] for segment in joining.segments_in(tmp_path / "cut")] == pytest.approx(starts, abs=0.7)
