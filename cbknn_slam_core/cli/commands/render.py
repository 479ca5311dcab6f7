"""`cbknn-slam render`: a saved map as a camera would see it along a trajectory."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.arguments import user_path
from cbknn_slam_core.cli.output_folder import add_output_flags, claimed
from cbknn_slam_core.cli.terminal import Progress, show
from cbknn_slam_core.config import Config
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.exports.frame_files import (
    COLOR,
    DEPTH,
    frame_rate,
    write_images,
    write_video,
)
from cbknn_slam_core.io.files.trajectory_file import read_trajectory

if TYPE_CHECKING:
    from cbknn_slam_core.map.map import Map

VIDEO = "video.mp4"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", type=user_path, metavar="MAP", help=f"a {results.MAP} file")
    add_output_flags(parser)
    add("--trajectory", type=user_path, metavar="FILE", help="TUM poses; default: the keyframes'")
    add("--video", action="store_true", help=f"write {VIDEO} in place of the images")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: %(default)s")


def execute(arguments: argparse.Namespace) -> int:
    given = read_trajectory(arguments.trajectory) if arguments.trajectory else None
    names = [VIDEO] if arguments.video else [COLOR, DEPTH]
    with claimed(arguments.out, names, arguments.overwrite):
        return _render(arguments, given, arguments.out)


def _render(arguments: argparse.Namespace, given: Trajectory | None, folder: Path) -> int:
    from cbknn_slam_core.map.storage.saved_map import full_camera, opened

    with opened(arguments.map, Config(device=arguments.device)) as map, Progress() as progress:
        trajectory, camera = given or map.snapshot.trajectory(), full_camera(map)
        empty: list[float] = []
        frames = progress.over(_frames(map, camera, trajectory, empty), len(trajectory))
        if arguments.video:
            count = write_video(folder / VIDEO, frames, camera, frame_rate(trajectory.stamps))
        else:
            count = write_images(folder, frames)
    show([f"{count} of {len(trajectory)} views are in {folder.absolute()}."])
    if empty:
        show([f"Views that show none of the map: {len(empty)}. Are the poses in the map's frame?"])
    return progress.status


def _frames(
    map: "Map", camera: Camera, trajectory: Trajectory, empty: list[float]
) -> Iterator[Frame]:
    """`empty` gathers the stamps of the views that miss the map."""
    from cbknn_slam_core.map.blocks import BlockRenderer

    blocks, renderer = map.blocks(), BlockRenderer(map.backend)
    for stamp, pose in zip(trajectory.stamps, trajectory.poses, strict=True):
        rgb, depth = renderer.render(blocks, pose, camera).rgbd()
        if not depth.any():
            empty.append(stamp)
        yield Frame(stamp, rgb, depth)
