import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cbknn_slam_core.io.files.atomic import atomic_write


@pytest.fixture
def target(tmp_path):
    (tmp_path / "map").write_bytes(b"old")
    return tmp_path / "map"


def write(path, data):
    with atomic_write(path) as file:
        file.write(data)


def write_in_a_child(path, before="", during=""):
    script = f"""
import os, resource, signal, sys
from cbknn_slam_core.io.files.atomic import atomic_write
{before}
with atomic_write(sys.argv[1]) as file:
    file.write(bytes(100_000))
    {during}
"""
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)


def test_an_interrupted_write_leaves_only_the_old_file(target):
    with pytest.raises(KeyboardInterrupt), atomic_write(target) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"old"]


def test_a_write_that_does_not_fit_leaves_only_the_old_file(target):
    child = write_in_a_child(target, before="resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))")
    assert "OSError" in child.stderr
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"old"]


def test_what_a_killed_writer_left_goes_with_the_next_write(target):
    assert write_in_a_child(target, during="os.kill(os.getpid(), signal.SIGKILL)").returncode == -9
    assert target.read_bytes() == b"old"
    write(target, b"new")
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"new"]


def test_writers_at_the_same_time_never_mix(target):
    contents = [bytes([n]) * (50_000 + n) for n in range(24)]

    def write_and_read(data):
        write(target, data)
        return target.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)


def test_a_link_and_private_permissions_are_kept(target):
    target.chmod(0o600)
    link = target.with_name("latest")
    link.symlink_to(target)
    write(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_file_that_is_put_there_meanwhile_stays(target):
    with pytest.raises(OSError, match="another program"), atomic_write(target) as file:
        file.write(b"ours")
        target.write_bytes(b"theirs")
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"theirs"]
