from tests import samples
from tests.helpers import refusal


def test_a_holdout_that_draws_nobody_is_blamed_though_the_corpus_has_a_test_split(tmp_path):
    given = samples.arguments("keywords", tmp_path / "in", 8)
    message = refusal("keywords", tmp_path / "out", *given, "--holdout", "validation=0.001")
    assert "The split validation is empty. There are too few speakers" in message
