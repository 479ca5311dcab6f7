"""Folders of colour and depth images, with no index."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.datasets.image_files import FilePair, Layout, open_files
from cbknn_slam_core.io.datasets.reference_poses import read_pose_files
from cbknn_slam_core.io.files.text_file import list_folder
from cbknn_slam_core.io.images.depth_arrays import ARRAY_SUFFIXES
from cbknn_slam_core.io.images.intrinsics import Intrinsics, read_intrinsics
from cbknn_slam_core.io.pairing import pair_by_stamp
from cbknn_slam_core.io.recording import InputOptions, Recording

COLOR_FOLDERS = ("color", "colour", "rgb", "images", "image", "infrared", "infra1", "ir")
DEPTH_FOLDERS = ("aligned_depth", "depth", "depth_images", "depths")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")
DEPTH_SUFFIXES = (*ARRAY_SUFFIXES, *IMAGE_SUFFIXES)
"""Where a frame has depth in two formats, the earlier holds it and the later is a preview."""
ASSUMED_RATE = 30.0
_UNIX_TIMES = (1e9, 4e9)


class NoImages(InputError):
    """The folder lacks colour or depth images in any format that we read."""


def open_image_folder(
    folder: Path, options: InputOptions, layout: Layout | None = None
) -> Recording:
    color, depth = find_images(folder)
    pairs = pair_images(color, depth)
    layout = layout or Layout()
    if not (layout.color or options.intrinsics):
        layout = replace(layout, color=shared_intrinsics(folder))
    recording = open_files(folder, pairs, options, layout)
    recording.note_unpaired(len(color), len(pairs))
    if pairs[0].depth_stamp is None:
        recording.notes.append(f"the names hold no times: {ASSUMED_RATE:g} frames/s assumed")
    if any(folder.glob("*.pose.txt")):
        poses = {p.stamp: folder / f"{p.color.name.partition('.')[0]}.pose.txt" for p in pairs}
        recording.load_ground_truth(lambda: read_pose_files(poses, folder))
    return recording


def shared_intrinsics(folder: Path) -> Intrinsics | None:
    """3DMatch and its kin keep one file for all of a scene's sequences."""
    shared = folder.resolve().parent / "camera-intrinsics.txt"
    return read_intrinsics(shared) if shared.exists() else None


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """Colour and depth files, from subfolders with the usual names or from side by side."""
    inner = {path.name.lower(): path for path in list_folder(folder) if not path.suffix}
    color_folder = next((inner[name] for name in COLOR_FOLDERS if name in inner), folder)
    depth_folder = next((inner[name] for name in DEPTH_FOLDERS if name in inner), color_folder)
    color, depth = _files(color_folder, IMAGE_SUFFIXES), _files(depth_folder, DEPTH_SUFFIXES)
    if color_folder == depth_folder:
        arrays = [path for path in depth if path.suffix.lower() in ARRAY_SUFFIXES]
        depth = [path for path in depth if "depth" in path.name.lower()] or arrays
        color = [path for path in color if "depth" not in path.name.lower()]
        color = [path for path in color if re.search("(?i)colou?r|rgb", path.name)] or color
    if not color or not depth:
        lacking = " or ".join(["colour"] * (not color) + ["depth"] * (not depth))
        where = color_folder if not color else depth_folder
        where = folder if color and depth_folder == color_folder else where
        raise NoImages(
            f"no usable frame: no {lacking} images in {where}, which holds {_contents(where)}; "
            "expected a bag, rgb.txt and depth.txt, or color/ and depth/ with one file a frame "
            "(PNG, JPEG, TIFF, BMP, PNM; for depth also EXR, .npy, .npz)"
        )
    return color, _without_previews(depth)


def _contents(folder: Path) -> str:
    paths = list_folder(folder)
    kinds = Counter(f"{p.name}/" if p.is_dir() else p.suffix.lower() or p.name for p in paths)
    shown = [f"{n} {kind}" if kind[0] == "." else kind for kind, n in kinds.most_common(6)]
    return ", ".join(shown + ["..."] * (len(kinds) > 6)) or "nothing"


def _without_previews(depth: list[Path]) -> list[Path]:
    counts = Counter(path.suffix.lower() for path in depth)
    best = next(suffix for suffix in DEPTH_SUFFIXES if 2 * counts[suffix] > max(counts.values()))
    return [path for path in depth if path.suffix.lower() == best]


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


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The image files, without a stray preview among numbered frames."""
    images = [path for path in list_folder(folder) if path.suffix.lower() in suffixes]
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
