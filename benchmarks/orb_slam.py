"""ORB-SLAM3 on a recording, with its stock RGB-D settings. It is GPL: run this, never import it."""

import os
from pathlib import Path

import pyorbslam3

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.read_ahead import frame_or_fault, read_ahead

STOCK = {
    "File.version": '"1.0"',
    "Camera.type": '"PinHole"',
    "Camera.fps": 30,
    "Camera.RGB": 1,
    "Stereo.ThDepth": 40.0,
    "Stereo.b": 0.07732,
    "RGBD.DepthMapFactor": 1.0,
    "ORBextractor.nFeatures": 1000,
    "ORBextractor.scaleFactor": 1.2,
    "ORBextractor.nLevels": 8,
    "ORBextractor.iniThFAST": 20,
    "ORBextractor.minThFAST": 7,
}
VIEWER = (
    "KeyFrameSize KeyFrameLineWidth GraphLineWidth PointSize CameraSize CameraLineWidth "
    "ViewpointX ViewpointY ViewpointZ ViewpointF"
)


def settings(camera: Camera) -> str:
    """Our reader has undistorted the frames."""
    values = STOCK | {"Camera.width": camera.width, "Camera.height": camera.height}
    values |= {f"Camera1.{name}": float(getattr(camera, name)) for name in ("fx", "fy", "cx", "cy")}
    values |= {f"Viewer.{name}": 1.0 for name in VIEWER.split()}
    return "%YAML:1.0\n" + "".join(f"{name}: {value}\n" for name, value in values.items())


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("vocabulary", type=Path)
    parser.add_argument("trajectory", type=Path)
    parser.add_argument("input")
    parser.add_argument("--in-turn", action="store_true", help="read on the tracking thread")
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)
    arguments = parser.parse_args()
    sequence, file = flags.open_sequence(arguments), arguments.trajectory.with_suffix(".yaml")
    file.write_text(settings(sequence.camera))
    slam = pyorbslam3.Slam(arguments.vocabulary, file, pyorbslam3.Sensor.RGBD)
    indices = flags.chosen_frames(arguments, sequence)
    in_turn = (frame_or_fault(sequence, index) for index in indices)
    for frame in in_turn if arguments.in_turn else read_ahead(sequence, indices):
        if isinstance(frame, Frame):
            slam.track_rgbd(frame.rgb, frame.depth, frame.stamp)
    slam.shutdown()
    slam.save_trajectory_tum(str(arguments.trajectory))
    os._exit(0)  # its threads outlive the shutdown


if __name__ == "__main__":
    main()
