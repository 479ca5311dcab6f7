"""`cbknn-slam export`: a saved map in the formats that other tools read."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.arguments import add_settings_flags, bounded, chosen_config, user_path
from cbknn_slam_core.cli.output_folder import add_output_flags, claimed
from cbknn_slam_core.cli.terminal import show
from cbknn_slam_core.config import Config, GridConfig
from cbknn_slam_core.io.exports.colmap import PosedImage, write_colmap
from cbknn_slam_core.io.exports.ply import colored_points, write_cloud, write_splats
from cbknn_slam_core.io.exports.splat import write_compact_splats

if TYPE_CHECKING:
    from cbknn_slam_core.map.submap import Submap

CLOUD = "cloud.ply"
COLMAP = "colmap"
SPLAT = "map.splat"
MESH = "mesh.ply"
MODEL = "gazebo"
NAMES = (results.PLY, SPLAT, CLOUD, MESH, MODEL, COLMAP, *results.GRID_FILES)
_MAX_SEED_POINTS = 500_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", type=user_path, metavar="MAP", help=f"a {results.MAP} file")
    add_output_flags(parser)
    parser.add_argument(
        "--voxel",
        type=bounded(float, 0.005, 0.2),
        default=0.02,
        metavar="METRES",
        help="the mesh's resolution; default: %(default)s",
    )
    add_settings_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    grid = chosen_config(arguments).grid
    with claimed(arguments.out, NAMES, arguments.overwrite):
        _export(arguments.map, arguments.out, arguments.voxel, grid)
    return 0


def _export(map_path: Path, folder: Path, voxel: float, grid_config: GridConfig) -> None:
    from cbknn_slam_core.map.storage.saved_map import opened
    from cbknn_slam_core.mapping.editing.hindsight import lasting_depths

    with opened(map_path, Config(device="cpu")) as map:
        gaussians, submaps = map.gaussians(), map.submaps()
        unjoined = len(map.keyframes) - len(submaps)
        write_splats(folder / results.PLY, gaussians)
        write_compact_splats(folder / SPLAT, gaussians)
        write_cloud(folder / CLOUD, map.gaussians(guesses=False))
        seeds = colored_points(map.gaussians(_MAX_SEED_POINTS))
        write_colmap(folder / COLMAP, _posed_images(submaps), *seeds)
        grid = results.write_map_grid(folder, map.snapshot, grid_config)
        depths = lasting_depths(map)
    show(
        [
            f"Exported to {folder.absolute()}:",
            f"  {results.PLY:<11}{len(gaussians)} Gaussians, for splat viewers",
            f"  {SPLAT:<11}the same in an eighth of the size",
            f"  {CLOUD:<11}their centres, as coloured points",
            f"  {COLMAP:<11}{len(submaps)} keyframes with their poses, for other trainers",
            f"  {results.GRID:<11}the occupancy grid, for Nav2's map server"
            if grid
            else "There is no grid, since the map is not levelled.",
        ]
    )
    show(_export_mesh(folder, submaps, depths, voxel))
    if unjoined:
        show([f"Keyframes left out, since they were never joined to the map: {unjoined}"])


def _export_mesh(
    folder: Path, submaps: list["Submap"], depths: dict[int, np.ndarray], voxel: float
) -> list[str]:
    from cbknn_slam_core.io.exports.mesh import write_mesh, write_model
    from cbknn_slam_core.io.exports.tsdf import PosedDepth, fuse

    images = (PosedDepth(s.camera, s.T_world_keyframe, s.rgb, depths[s.id]) for s in submaps)
    mesh = fuse(images, voxel)
    if not len(mesh.faces):
        return [f"There is no mesh: the keyframes' depth shows no surface at --voxel {voxel:g}."]
    write_mesh(folder / MESH, mesh)
    faces = write_model(folder / MODEL, mesh, voxel)
    return [
        f"  {MESH:<11}{len(mesh.faces)} coloured triangles, for Blender and MeshLab",
        f"  {MODEL:<11}a model of {faces} textured triangles",
    ]


def _posed_images(submaps: list["Submap"]) -> Iterator[PosedImage]:
    for submap in submaps:
        camera, rgb, _ = submap.full_frame()
        yield camera, submap.T_world_keyframe, rgb
