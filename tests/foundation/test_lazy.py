from threading import Event

import pytest

from lemas_tools.runner.lazy import Lazy


def test_a_value_started_in_the_background_is_created_once():
    started, calls = Event(), []
    value = Lazy(lambda: started.set() or calls.append(1) or len(calls))
    value.prefetch()
    assert started.wait(10) and (value(), value()) == (1, 1)


def test_a_failure_in_the_background_reaches_the_caller():
    value = Lazy(lambda: 1 / 0)
    value.prefetch()
    with pytest.raises(ZeroDivisionError):
        value()
