"""Writers for the phone apps' and the public data sets' layouts, as their makers save them."""

import io
import json

import cv2
import numpy as np
import OpenEXR
from recordings import CAMERA, save, units, write_images
from scipy.spatial.transform import Rotation

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL

T_BASE_COLOR = se3.exp(np.r_[0.2, -0.05, 0.9, 0, 0.1, 0]) @ T_LINK_OPTICAL
T_COLOR_IMU = se3.exp(np.r_[0.02, 0, -0.01, 0, 0, 0.3])
ORB_SLAM_2 = """%YAML:1.0
Camera.fx: 50.0
Camera.fy: 51.0
Camera.cx: 31.5
Camera.cy: 23.25
Camera.k1: 0.1
Camera.k2: -0.2
Camera.p1: 0.01
Camera.p2: 0.02
Camera.width: 64
Camera.height: 48
DepthMapFactor: 5208.0
Viewer.PointSize:2
Viewer.CameraSize: 0.08
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [50, 51, 31.5, 23.25]
  distortion_model: radtan
  distortion_coeffs: [0.1, -0.2, 0.01, 0.02]
  resolution: [64, 48]
  rostopic: /camera/color/image_raw
"""


def pose_numbers(T):
    return [*T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_quat()]


def write_table(path, rows, heading="", separator=" "):
    lines = (separator.join(map(str, row)) + "\n" for row in rows)
    path.write_text(heading + "".join(lines))


def save_array(path, depth, channels=("Y",)):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".exr":
        header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
        planes = {name: np.zeros(depth.shape, depth.dtype) for name in channels} | {
            channels[0]: depth.copy()
        }
        OpenEXR.File(header, planes).write(str(path))
    elif path.suffix == ".npz":
        np.savez_compressed(path, confidence=np.ones(3), depth=depth)
    else:
        np.save(path, depth)


def npy_heading(shape):
    file = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def write_record3d(folder, frames, poses, camera=CAMERA, color="jpg"):
    for n, frame in enumerate(frames):
        save(folder / f"rgb/{n}.{color}", frame.rgb)
        save_array(folder / f"depth/{n}.exr", frame.depth, ("R", "G", "B"))
    opengl = [np.roll(pose_numbers(T @ np.diag([1, -1, -1, 1])), -3).tolist() for T in poses]
    metadata = {"w": camera.width, "h": camera.height, "fps": 60, "poses": opengl}
    metadata["K"] = camera.matrix.T.ravel().tolist()
    metadata["frameTimestamps"] = [frame.stamp - frames[0].stamp for frame in frames]
    (folder / "metadata.json").write_text(json.dumps(metadata))
    return folder


def write_stray_scanner(folder, frames, poses, gravity=1.0):
    """The phone turns about the world's y at 0.5 rad/s. Its confidence is 0 in the last row."""
    size = frames[0].rgb.shape[1::-1]
    video = cv2.VideoWriter(str(folder / "rgb.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 60, size)
    for n, frame in enumerate(frames):
        video.write(frame.rgb[..., ::-1])
        depth = frame.depth[::2, ::2]
        confidence = np.full(depth.shape, 1 + n % 2, np.uint8)
        confidence[-1] = 0
        save(folder / f"depth/{n:06}.png", units(depth))
        save(folder / f"confidence/{n:06}.png", confidence)
    video.release()
    write_table(folder / "camera_matrix.csv", CAMERA.matrix, separator=", ")
    rows = [(f.stamp, f"{n:06}", *pose_numbers(poses[n])) for n, f in enumerate(frames)]
    write_table(folder / "odometry.csv", rows, "timestamp, frame, x, y, z, qx, qy, qz, qw\n", ", ")
    # Upright, the phone's x is the image's top and its y the image's left; z leaves the screen.
    right, down, ahead = poses[0, 1, :3]
    up = np.array([-down, -right, -ahead])
    stamps = np.arange(frames[0].stamp - 0.05, frames[-1].stamp + 0.05, 0.01)
    rows = [(stamp, *-gravity * up, *0.5 * up) for stamp in stamps]
    heading = "timestamp, a_x, a_y, a_z, alpha_x, alpha_y, alpha_z\n"
    write_table(folder / "imu.csv", rows, heading, ", ")
    return folder


def write_associations(folder, frames, name="associations.txt", counted=True, depth_first=True):
    write_images(folder, frames, "rgb/{}.png", "depth/{}.png", scale=5000)
    rows = []
    for n, frame in enumerate(frames):
        color = (n if counted else f"{frame.stamp:.6f}", f"rgb/{n}.png")
        depth = (n if counted else f"{frame.depth_stamp:.6f}", f"depth/{n}.png")
        rows.append(depth + color if depth_first else color + depth)
    write_table(folder / name, rows)
    return folder


def write_openloris(folder, frames, bases):
    """The robot turns left at 0.5 rad/s."""
    write_images(folder, frames, "color/{stamp}.png", "aligned_depth/{stamp}.png")
    save(folder / "depth/1.png", units(frames[0].depth * 2))
    for kind in "color", "aligned_depth", "depth":
        rows = [(path.stem, f"{kind}/{path.name}") for path in sorted((folder / kind).iterdir())]
        write_table(folder / f"{kind}.txt", rows)
    rows = [(f"{f.stamp:.8f}", *pose_numbers(T)) for f, T in zip(frames, bases, strict=True)]
    write_table(folder / "groundtruth.txt", rows, "#Time px py pz qx qy qz qw\n")
    write_table(folder / "odom.txt", [row + (0,) * 6 for row in rows], "#Time pose twist\n")
    up = (T_BASE_COLOR @ T_COLOR_IMU)[2, :3]
    for kind, rate, reading in ("gyroscope", 400, 0.5 * up), ("accelerometer", 250, 9.8 * up):
        stamps = np.arange(frames[0].stamp - 0.05, frames[-1].stamp + 0.05, 1 / rate)
        write_table(
            folder / f"d400_{kind}.txt", [(f"{t:.8f}", *reading) for t in stamps], "#Time\n"
        )

    def matrix(name, values, indent):
        lines = ["!!opencv-matrix", "dt: d", f"data: {np.ravel(values).tolist()}"]
        return f"{indent}{name}: " + f"\n{indent}   ".join(lines) + "\n"

    color = "d400_color_optical_frame"
    (folder / "sensors.yaml").write_text(
        f"%YAML:1.0\n{color}:\n   width: 64\n   height: 48\n   model: pinhole\n"
        + matrix("intrinsics", [CAMERA.fx, CAMERA.cx, CAMERA.fy, CAMERA.cy], "   ")
        + matrix("distortion_coefficients", np.zeros(5), "   ")
    )
    links = ("base_link", color, T_BASE_COLOR), (color, "d400_gyroscope", T_COLOR_IMU)
    (folder / "trans_matrix.yaml").write_text(
        "%YAML:1.0\ntrans_matrix:\n"
        + "".join(
            f"   -\n      parent_frame: {a}\n      child_frame: {b}\n"
            + matrix("matrix", T, " " * 6)
            for a, b, T in links
        )
    )
    return folder


def turning(frames, axis, start):
    """Poses that turn at 0.5 rad/s about one of the world's axes, and move along its x."""
    times = np.array([frame.stamp - frames[0].stamp for frame in frames])
    poses = se3.exp(np.outer(0.5 * times, np.eye(6)[3 + axis])) @ start
    poses[:, 0, 3] += times
    return poses
