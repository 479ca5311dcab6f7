"""Open whatever the user names as INPUT."""

import os
import stat
from pathlib import Path

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.datasets import image_folder, replica_scannet, tum
from cbknn_slam_core.io.files.text_file import list_folder
from cbknn_slam_core.io.recording import InputOptions, Recording
from cbknn_slam_core.io.sensors.files import read_sensors
from cbknn_slam_core.io.sequence import Sequence

DEMOS = ("demo", "demo-no-noise")
BAG_SUFFIXES = (".bag", ".db3", ".mcap")


def open_input(source: str | Path, options: InputOptions | None = None) -> Sequence:
    """A data set, an image folder, a bag, or the synthetic room if `source` is one of DEMOS."""
    options = options or InputOptions()
    if source in DEMOS:
        from cbknn_slam_core.io.synthetic.rooms import demo_sequence

        return demo_sequence(noise=source == "demo")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~name")
    try:
        return _open_path(path, options)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _open_path(path: Path, options: InputOptions) -> Sequence:
    if bag := _find_bag(path):
        from cbknn_slam_core.io.bag.reader import open_bag

        return open_bag(bag, options)
    sensors, recording = read_sensors(path), _open_folder(path, options)
    if sensors:
        recording.use_sensors(sensors)
    return recording


def _open_folder(path: Path, options: InputOptions) -> Recording:
    if tum.is_tum(path):
        return tum.open_tum(path, options)
    if replica_scannet.is_replica(path):
        return replica_scannet.open_replica(path, options)
    if replica_scannet.is_scannet(path):
        return replica_scannet.open_scannet(path, options)
    return image_folder.open_image_folder(path, options)


def _find_bag(path: Path) -> Path | None:
    """A recorder that was killed leaves no metadata.yaml, but its one file can still be read."""
    if not stat.S_ISDIR(path.stat().st_mode):
        if path.name == "metadata.yaml":
            return path.parent
        if path.suffix not in BAG_SUFFIXES or not path.is_file():
            raise InputError(
                f"{path} is neither a folder nor a bag ({', '.join(BAG_SUFFIXES)}); "
                "unpack an archive first"
            )
        return path
    inside = list_folder(path)
    files = [each for each in inside if each.name.removesuffix(".zstd").endswith(BAG_SUFFIXES)]
    if files and (path / "metadata.yaml").exists():
        return path
    if not files or any(each.is_dir() for each in inside):
        return None
    if len(files) > 1:
        raise InputError(f"{path} holds {len(files)} bag files and no metadata.yaml; name one")
    return files[0]
