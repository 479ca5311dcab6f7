"""Score the mesh of a `cbknn-slam demo` run against the room's true surfaces.

Usage: mesh_accuracy.py RESULTS
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from cbknn_slam_core.cli.main import main
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.synthetic.rooms import demo_sequence

TOLERANCE = 0.02


def seen_surface(demo):
    """One true point for each cell of the tolerance's size that any frame saw."""
    points = []
    v, u = np.mgrid[: demo.camera.height : 3, : demo.camera.width : 3].reshape(2, -1)
    for index in range(0, len(demo), 4):
        local = demo.camera.backproject(u, v, demo.read(index).depth[v, u])
        points.append(se3.transform(demo.ground_truth.poses[index], local[local[:, 2] > 0]))
    points = np.concatenate(points)
    return points[np.unique(points // TOLERANCE, axis=0, return_index=True)[1]]


def score(results):
    with tempfile.TemporaryDirectory() as folder:
        main(["export", str(results / "map.cbknn"), "--out", folder])
        mesh = trimesh.load(Path(folder) / "mesh.ply")
    demo = demo_sequence(noise=False)
    aligned = compare(read_trajectory(results / "trajectory.txt"), demo.ground_truth)
    samples = se3.transform(aligned.T_truth_world, mesh.sample(1_000_000))
    errors = np.abs(demo.scene.distance(samples[:100_000]))
    gaps = cKDTree(samples).query(seen_surface(demo))[0]
    print(f"accuracy {np.mean(errors < TOLERANCE):.1%}, coverage {np.mean(gaps < TOLERANCE):.1%}")


if __name__ == "__main__":
    score(Path(sys.argv[1]))
