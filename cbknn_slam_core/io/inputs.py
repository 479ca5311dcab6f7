"""Open whatever the user names as INPUT."""

import os
import stat
from pathlib import Path

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.bag.bag_files import BAG_SUFFIXES, METADATA, find_bag_files, kind_of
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
_UNPACK = "unpack an archive first"
_ADVICE = {
    ".r3d": record3d.HOW_TO_EXPORT,
    ".sens": "export it with ScanNet's SensReader, and name that folder",
    ".svo": _ZED,
    ".svo2": _ZED,
    ".mkv": "extract its colour and depth images, as Open3D's azure_kinect_mkv_reader.py does",
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar"), _UNPACK),
}
"""For a file that holds a whole recording, in a form that is not read."""
_VIDEOS = (".mp4", ".mov", ".avi")
_PARTS = (*image_folder.DEPTH_SUFFIXES, ".txt", ".csv", ".json", ".yaml", ".db3-wal", ".db3-shm")
_IMAGE_FOLDERS = (*image_folder.COLOR_FOLDERS, *image_folder.DEPTH_FOLDERS)
_EXPORT = "export it to a bag, or to color/ and depth/ with one image a frame"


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
    if _is_bag(path):
        from cbknn_slam_core.io.bag.reader import open_bag

        return open_bag(path.parent if path.name == "metadata.yaml" else path, options)
    if not is_folder:
        raise InputError(
            f"{path} is neither a folder nor a bag ({', '.join(BAG_SUFFIXES)}); {_advice(path)}"
        )
    sensors, recording = read_sensors(path), _open_folder(path, options)
    if sensors:
        recording.use_sensors(sensors)
    return recording


def _is_bag(path: Path) -> bool:
    """Without its metadata, a bag file does not hide the images or recordings in folders by it."""
    if path.is_dir() and not (path / METADATA).exists():
        files, folders = (any(map(test, list_folder(path))) for test in (kind_of, Path.is_dir))
        if not files or (folders and (_holds_images(path) or _inner_recordings(path))):
            return False
    return bool(find_bag_files(path))


def _open_folder(path: Path, options: InputOptions) -> Recording:
    for recognises, open_layout in _LAYOUTS:
        if recognises(path):
            return open_layout(path, options)
    if seven_scenes.is_seven_scenes(path, options):
        return seven_scenes.open_seven_scenes(path, options)
    try:
        return image_folder.open_image_folder(path, options)
    except image_folder.NoImages as error:
        raise InputError(_what_else(path, str(error))) from None


def _advice(file: Path) -> str:
    suffix = file.suffix.lower()
    if suffix in _VIDEOS:
        return "a video holds no depth; name the folder that has both"
    return "name the folder of the recording" if suffix in _PARTS else _ADVICE.get(suffix, _EXPORT)


def _what_else(folder: Path, lack: str) -> str:
    """For a folder without images, which may be at the wrong level, or hold another format."""
    files = [path for path in list_folder(folder) if path.is_file()]
    if any(folder.glob("rgbd/*.depth")):
        return f"{folder} is an unpacked .r3d file, whose depth is LZFSE; {record3d.HOW_TO_EXPORT}"
    if inner := _inner_recordings(folder):
        return (
            f"{folder} is no recording itself, but holds {len(inner)}; name one, such as {inner[0]}"
        )
    whole = folder.resolve()
    if whole.name.lower() in _IMAGE_FOLDERS and _is_recording(whole.parent):
        return f"{folder} is only a part of a recording; name {whole.parent}"
    if other := next((path for path in files if path.suffix.lower() in _ADVICE), None):
        return f"{folder} holds no recording that can be read, but {other.name}; {_advice(other)}"
    if any(folder.glob("scene_*.depth")):
        return f"{folder} is in ICL-NUIM's native format; download its TUM-compatible PNGs"
    if files == [folder / METADATA]:
        return f"{folder} holds a bag's {METADATA}, but no .db3 or .mcap file; copy those too"
    return lack


def _inner_recordings(folder: Path) -> list[Path]:
    return [path for path in list_folder(folder) if path.is_dir() and _is_recording(path)]


def _is_recording(folder: Path) -> bool:
    try:
        return _holds_images(folder) or bool(find_bag_files(folder))
    except InputError:
        return False


def _holds_images(folder: Path) -> bool:
    try:
        known = any(recognises(folder) for recognises, _ in _LAYOUTS)
        return bool(known or image_folder.find_images(folder))
    except InputError:
        return False
