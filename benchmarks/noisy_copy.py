"""Copy a drive from a simulator whose sensors are exact, and give it a stereo camera's noise and a
consumer IMU's. The drive is a TUM folder with `rgb/` and `depth/`, whose images pair up by name."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.io.images.depth_unit import TUM_UNITS
from cbknn_slam_core.io.synthetic.robot import Robot, with_imu_errors
from cbknn_slam_core.io.synthetic.scene import Image
from cbknn_slam_core.io.synthetic.sequence import as_stereo_camera


def copy_with_noise(drive: Path, copy: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    shutil.copytree(drive, copy)
    for color in sorted((copy / "rgb").iterdir()):
        depth = copy / "depth" / color.name
        metres = cv2.imread(str(depth), cv2.IMREAD_UNCHANGED) / np.float32(TUM_UNITS)
        noisy = as_stereo_camera(Image(cv2.imread(str(color)), metres, np.ones_like(metres)), rng)
        cv2.imwrite(str(color), noisy.rgb)
        cv2.imwrite(str(depth), np.rint(noisy.depth * TUM_UNITS).astype(np.uint16))
    if (imu := copy / "imu.txt").exists():
        rows = np.loadtxt(imu)
        rows[:, 1:] = with_imu_errors(rows[:, 1:], np.median(np.diff(rows[:, 0])), Robot(), rng)
        np.savetxt(imu, rows, "%.6f")


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("drive", type=Path)
    parser.add_argument("copy", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    copy_with_noise(arguments.drive, arguments.copy, arguments.seed)


if __name__ == "__main__":
    main()
