"""Folders of colour and depth images, with no index."""

import re
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.datasets.image_files import FilePair, open_files
from cbknn_slam_core.io.files.text_file import list_folder
from cbknn_slam_core.io.images.intrinsics import read_intrinsics
from cbknn_slam_core.io.pairing import pair_by_stamp
from cbknn_slam_core.io.recording import InputOptions, Recording

COLOR_FOLDERS = ("color", "colour", "rgb", "images", "image")
DEPTH_FOLDERS = ("aligned_depth", "depth", "depth_images", "depths")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")
ASSUMED_RATE = 30.0
_UNIX_TIMES = (1e9, 4e9)


def open_image_folder(folder: Path, options: InputOptions) -> Recording:
    color, depth = find_images(folder)
    pairs = pair_images(color, depth)
    # 3DMatch and its kin keep one file for all of a scene's sequences.
    shared = folder.resolve().parent / "camera-intrinsics.txt"
    known = read_intrinsics(shared) if shared.exists() and not options.intrinsics else None
    recording = open_files(folder, pairs, options, known)
    recording.note_unpaired(len(color), len(pairs))
    if pairs[0].depth_stamp is None:
        recording.notes.append(f"the names hold no times: {ASSUMED_RATE:g} frames/s assumed")
    return recording


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """Colour and depth files, from subfolders with the usual names or from side by side."""
    inner = {path.name.lower(): path for path in list_folder(folder) if not path.suffix}
    color_folder = next((inner[name] for name in COLOR_FOLDERS if name in inner), folder)
    depth_folder = next((inner[name] for name in DEPTH_FOLDERS if name in inner), color_folder)
    color, depth = _images(color_folder), _images(depth_folder)
    if color_folder == depth_folder:
        depth = [path for path in color if "depth" in path.name.lower()]
        color = [path for path in color if "depth" not in path.name.lower()]
        color = [path for path in color if re.search("(?i)colou?r|rgb", path.name)] or color
    if not color or not depth:
        raise InputError(
            f"no usable frame: found {len(color)} colour and {len(depth)} depth images in "
            f"{folder}; expected rgb.txt and depth.txt, color/ and depth/, *.color.jpg and "
            "*.depth.png, or a bag"
        )
    return color, depth


def pair_images(color: list[Path], depth: list[Path]) -> list[FilePair]:
    """By the times in the names, else by their frame numbers, else in the order given."""
    color_numbers, depth_numbers = _numbers(color), _numbers(depth)
    color_stamps, depth_stamps = _stamps(color_numbers), _stamps(depth_numbers)
    if color_stamps and depth_stamps:
        return [
            FilePair(color_stamps[i], color[i], depth[j], depth_stamps[j])
            for i, j in pair_by_stamp(np.array(color_stamps), np.array(depth_stamps))
        ]
    by_number = dict(zip(map(float, depth_numbers), depth, strict=False))
    partners = [by_number.get(float(number)) for number in color_numbers]
    if 2 * sum(map(bool, partners)) <= min(len(color), len(depth)):
        if len(color) != len(depth):
            raise InputError(
                f"cannot pair {len(color)} colour with {len(depth)} depth images: their names "
                f"share no times or numbers ({color[0].name}, {depth[0].name})"
            )
        partners = list(depth)
    return [
        FilePair(rank / ASSUMED_RATE, image, partner)
        for rank, (image, partner) in enumerate(zip(color, partners, strict=True))
        if partner
    ]


def _images(folder: Path) -> list[Path]:
    """The image files, without a stray preview among numbered frames."""
    images = [path for path in list_folder(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    return [path for path in images if re.search(r"\d", path.stem)] or images


def _numbers(images: list[Path]) -> list[str]:
    """The last number in each name; nothing unless they tell the images apart."""
    found = [re.findall(r"\d+(?:\.\d+)?", path.stem)[-1:] for path in images]
    numbers = [each[0] for each in found if each]
    return numbers if len(set(map(float, numbers))) == len(images) else []


def _stamps(numbers: list[str]) -> list[float]:
    """Seconds, if the numbers are Unix times in any usual unit, or decimals under 1 s apart."""
    if not numbers:
        return []
    values = np.array(numbers, float)
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_TIMES[0] < values.min() / unit and values.max() / unit < _UNIX_TIMES[1]:
            return (values / unit).tolist()
    decimals = all("." in number for number in numbers)
    return values.tolist() if decimals and np.ptp(values) < len(values) else []
