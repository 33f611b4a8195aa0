"""The one lock between processes."""

from concurrent.futures import ThreadPoolExecutor

from gungnir_loop.file_lock import FileLock, is_locked


def test_probes_of_a_free_file_never_see_each_other(tmp_path):
    marker = tmp_path / "marker"
    marker.touch()
    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(is_locked, [marker] * 4000))


def test_a_probe_sees_each_kind_of_holder_until_it_lets_go(tmp_path):
    marker = tmp_path / "marker"
    assert not is_locked(marker)
    for shared in (True, False):
        with FileLock(marker, create=True) as lock:
            lock.acquire(shared)
            assert is_locked(marker)
        assert not is_locked(marker)


def test_sharers_keep_out_an_exclusive_holder_and_a_cancel_ends_its_wait(tmp_path):
    with FileLock(tmp_path) as one, FileLock(tmp_path) as other:
        assert one.acquire(shared=True) and other.acquire(shared=True, timeout=0)
        assert not other.acquire(is_cancelled=lambda: True)
        assert one.acquire(timeout=0)
