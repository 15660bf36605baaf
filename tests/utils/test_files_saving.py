import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from narxsweep.errors import NarxsweepError
from narxsweep.utils.atomic_files import write_atomically
from narxsweep.utils.threads import limit_blas_threads

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and pipes")


@requires_posix
@pytest.mark.parametrize("exists", [True, False])
def test_write_follows_symlink(tmp_path, exists):
    target, link = tmp_path / "target", tmp_path / "link"
    link.symlink_to("target")
    if exists:
        target.write_bytes(b"old")
    write_atomically(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new" and len(list(tmp_path.iterdir())) == 2


@requires_posix
def test_write_rejects_symlink_cycle(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(NarxsweepError, match="symbolic links"):
        write_atomically(tmp_path / "loop", b"new")


@requires_posix
@pytest.mark.parametrize("mode", [0o600, 0o775])
def test_write_preserves_file_mode(tmp_path, mode):
    (path := tmp_path / "file").write_bytes(b"old")
    path.chmod(mode)
    write_atomically(path, b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


def test_write_rejects_read_only_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(NarxsweepError, match="read-only"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"


@requires_posix
def test_write_to_fifo_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"new")
    assert os.read(reader, 10) == b"new" and pipe.is_fifo()
    os.close(reader)


@requires_posix
def test_write_appends_to_redirected_stdout(tmp_path):
    script = (
        "from narxsweep.utils.atomic_files import *; print('a'); write_atomically(Path('log'), b'b\\n'); print('c')"
    )
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == "a\nb\nc\n"


def test_blas_thread_count_is_restored_after_last_caller_exits():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, may_exit = threading.Event(), threading.Event()

    def hold_limit():
        with limit_blas_threads():
            entered.set()
            may_exit.wait(10)
            return get_thread_counts()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = get_thread_counts()
        with limit_blas_threads():
            second = pool.submit(hold_limit)
            entered.wait(10)
        may_exit.set()
        assert (second.result(), get_thread_counts()) == ({1}, before)
