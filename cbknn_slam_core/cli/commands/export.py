"""`cbknn-slam export`: a saved map in the formats that other tools read."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.arguments import user_path
from cbknn_slam_core.cli.output_folder import add_output_flags, claimed
from cbknn_slam_core.cli.terminal import show
from cbknn_slam_core.config import Config
from cbknn_slam_core.io.exports.colmap import PosedImage, write_colmap
from cbknn_slam_core.io.exports.ply import colored_points, write_cloud, write_splats

if TYPE_CHECKING:
    from cbknn_slam_core.map.submap import Submap

CLOUD = "cloud.ply"
COLMAP = "colmap"
_MAX_SEED_POINTS = 500_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", type=user_path, metavar="MAP", help=f"a {results.MAP} file")
    add_output_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    with claimed(arguments.out, (results.PLY, CLOUD, COLMAP), arguments.overwrite):
        _export(arguments.map, arguments.out)
    return 0


def _export(map_path: Path, folder: Path) -> None:
    from cbknn_slam_core.map.storage.saved_map import opened

    with opened(map_path, Config(device="cpu")) as map:
        gaussians, submaps = map.gaussians(), map.submaps()
        unjoined = len(map.keyframes) - len(submaps)
        write_splats(folder / results.PLY, gaussians)
        write_cloud(folder / CLOUD, gaussians)
        seeds = colored_points(map.gaussians(_MAX_SEED_POINTS))
        write_colmap(folder / COLMAP, _posed_images(submaps), *seeds)
    show(
        [
            f"Exported to {folder.absolute()}:",
            f"  {results.PLY:<11}{len(gaussians)} Gaussians, for splat viewers",
            f"  {CLOUD:<11}their centres, as coloured points",
            f"  {COLMAP:<11}{len(submaps)} keyframes with their poses, for other trainers",
        ]
    )
    if unjoined:
        show([f"Keyframes left out, since they were never joined to the map: {unjoined}"])


def _posed_images(submaps: list["Submap"]) -> Iterator[PosedImage]:
    for submap in submaps:
        camera, rgb, _ = submap.full_frame()
        yield camera, submap.T_world_keyframe, rgb
