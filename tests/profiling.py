"""Observe which functions run, without patching the modules that import them."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def count_calls(*functions):
    """Yield an object whose ``call_count`` is the number of calls of ``functions`` so far."""
    code_ids = {id(function.__code__) for function in functions}
    counter, previous = SimpleNamespace(call_count=0), sys.getprofile()

    def record_call(frame, event, argument):
        if event == "call" and id(frame.f_code) in code_ids:
            counter.call_count += 1

    sys.setprofile(record_call)
    try:
        yield counter
    finally:
        sys.setprofile(previous)
