import threading

import pytest

from beam_pipeline.ahead import AT_ONCE, mapped_ahead, one_ahead


def test_results_keep_their_order_when_a_later_one_is_ready_first():
    second_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_done.wait(60)
        second_done.set()
        return -number

    assert list(mapped_ahead(work, range(9))) == [-number for number in range(9)]


def test_only_a_few_items_are_taken_before_they_are_needed():
    taken = []
    results = mapped_ahead(str, (taken.append(number) or number for number in range(100)))
    assert (next(results), next(results)) == ("0", "1")
    assert len(taken) == 2 + AT_ONCE


@pytest.mark.parametrize("ahead", [mapped_ahead, lambda function, items: one_ahead(map(function, items))])
def test_an_error_arrives_in_its_place(ahead):
    results = ahead(int, ["1", "2", "three", "4"])
    assert (next(results), next(results)) == (1, 2)
    with pytest.raises(ValueError, match="three"):
        next(results)
