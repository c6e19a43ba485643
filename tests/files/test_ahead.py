import threading

import pytest

from beam_pipeline.files import ahead
from beam_pipeline.files.ahead import AT_ONCE, announced, mapped_ahead, one_ahead


def test_results_keep_their_order_when_a_later_one_is_ready_first():
    second_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_done.wait(60)
        second_done.set()
        return -number

    assert list(mapped_ahead(work, range(9), remote=True)) == [-number for number in range(9)]


def test_only_a_few_items_are_taken_before_they_are_needed():
    taken = []
    results = mapped_ahead(str, (taken.append(number) or number for number in range(100)), remote=True)
    assert (next(results), next(results)) == ("0", "1")
    assert len(taken) == 2 + AT_ONCE


@pytest.mark.parametrize(("cores", "remote", "threaded"), [(1, False, False), (2, False, True), (1, True, True)])
def test_threads_are_taken_only_for_a_spare_core_or_a_bucket(cores, remote, threaded, monkeypatch):
    monkeypatch.setattr(ahead, "allowed_cores", lambda: list(range(cores)))
    threads = mapped_ahead(lambda _: threading.get_ident(), range(6), remote)
    assert [thread != threading.get_ident() for thread in threads] == [threaded] * 6


@pytest.mark.parametrize("items, wanted", [("", ""), ("a", "Aa"), ("abc", "ABaCbc")])
def test_an_item_is_announced_one_turn_before_its_use(items, wanted):
    events = []
    for item in announced(items, lambda item: events.append(item.upper())):
        events.append(item)
    assert "".join(events) == wanted


@pytest.mark.parametrize(
    "parsed",
    [lambda texts: mapped_ahead(int, texts, remote=True), lambda texts: one_ahead(map(int, texts), remote=True)],
)
def test_an_error_arrives_in_its_place(parsed):
    results = parsed(["1", "2", "three", "4"])
    assert (next(results), next(results)) == (1, 2)
    with pytest.raises(ValueError, match="three"):
        next(results)
