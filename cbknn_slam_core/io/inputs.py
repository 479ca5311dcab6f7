"""Open whatever the user names as INPUT."""

import os
import stat
from pathlib import Path

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.bag.bag_files import BAG_SUFFIXES, find_bag_files
from cbknn_slam_core.io.datasets import image_folder, openloris, replica_scannet, seven_scenes, tum
from cbknn_slam_core.io.datasets.phones import record3d, stray_scanner
from cbknn_slam_core.io.files.text_file import list_folder
from cbknn_slam_core.io.recording import InputOptions, Recording
from cbknn_slam_core.io.sensors.files import read_sensors
from cbknn_slam_core.io.sequence import Sequence

DEMOS = ("demo", "demo-no-noise")
_LAYOUTS = (
    (openloris.is_openloris, openloris.open_openloris),
    (replica_scannet.is_replica, replica_scannet.open_replica),
    (replica_scannet.is_scannet, replica_scannet.open_scannet),
    (record3d.is_record3d, record3d.open_record3d),
    (stray_scanner.is_stray_scanner, stray_scanner.open_stray_scanner),
    (tum.is_tum, tum.open_tum),
)
"""TUM's comes last, since its indexes turn up in other layouts too."""
_ZED = "export it to a bag or to images with the ZED SDK"
_ADVICE = {
    ".r3d": record3d.HOW_TO_EXPORT,
    ".sens": "export it with ScanNet's SensReader, and name that folder",
    ".svo": _ZED,
    ".svo2": _ZED,
    ".mkv": "extract its colour and depth images, as Open3D's azure_kinect_mkv_reader.py does",
    ".mp4": "a video holds no depth; name the folder that has both",
    ".txt": "name the folder that holds it",
    ".json": "name the folder that holds it",
}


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
    is_folder = stat.S_ISDIR(path.stat().st_mode)
    if find_bag_files(path):
        from cbknn_slam_core.io.bag.reader import open_bag

        return open_bag(path.parent if path.name == "metadata.yaml" else path, options)
    if not is_folder:
        advice = _ADVICE.get(path.suffix.lower(), "unpack an archive first")
        raise InputError(
            f"{path} is neither a folder nor a bag ({', '.join(BAG_SUFFIXES)}); {advice}"
        )
    sensors, recording = read_sensors(path), _open_folder(path, options)
    if sensors:
        recording.use_sensors(sensors)
    return recording


def _open_folder(path: Path, options: InputOptions) -> Recording:
    for recognises, open_layout in _LAYOUTS:
        if recognises(path):
            return open_layout(path, options)
    if seven_scenes.is_seven_scenes(path, options):
        return seven_scenes.open_seven_scenes(path, options)
    try:
        return image_folder.open_image_folder(path, options)
    except image_folder.NoImages as error:
        raise InputError(_what_else(path) or str(error)) from None


def _what_else(folder: Path) -> str | None:
    """For a folder without images, which may be a level too high, or an unpacked archive."""
    if any(folder.glob("rgbd/*.depth")):
        return f"{folder} is an unpacked .r3d file, whose depth is LZFSE; {record3d.HOW_TO_EXPORT}"
    inner = [path for path in list_folder(folder) if path.is_dir() and _is_recording(path)]
    if inner:
        return (
            f"{folder} is no recording itself, but holds {len(inner)}; name one, such as {inner[0]}"
        )
    return None


def _is_recording(folder: Path) -> bool:
    try:
        known = find_bag_files(folder) or any(recognises(folder) for recognises, _ in _LAYOUTS)
        return bool(known or image_folder.find_images(folder))
    except InputError:
        return False
