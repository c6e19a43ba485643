import pytest

from tests import installing, samples
from tests.helpers import assert_same_records, python


@pytest.mark.parametrize("way", installing.WAYS)
def test_the_installed_command_runs(way, made, tmp_path):
    command, env = installing.install(way, tmp_path)
    arguments = samples.arguments("keywords", tmp_path / "in")
    python(*command, "keywords", *arguments, "--output", "out", env=env, cwd=tmp_path)
    assert_same_records(tmp_path / "out", made("keywords").path)
    assert (tmp_path / "site/beam_pipeline/runners/pins.txt").exists()
