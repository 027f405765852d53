import numpy  # noqa: F401  It loads the BLAS to limit.
from threadpoolctl import threadpool_info, threadpool_limits

from hts_pipeline.threads import one_thread


def threads():
    return {library["num_threads"] for library in threadpool_info()}


def test_the_limit_holds_inside_and_the_callers_returns_after():
    with threadpool_limits(2):
        before = threads()
        with one_thread():
            assert one_thread()(threads)() == threads() == {1}
        assert threads() == before != {1}
