"""Small recordings in each layout that the readers know."""

import json
import struct

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera

CAMERA = Camera(50.0, 51.0, 31.5, 23.25, 64, 48)
MATRIX = "50 0 31.5\n0 51 23.25\n0 0 1\n"
OPEN3D = json.dumps(
    {"width": 64, "height": 48, "intrinsic_matrix": [50, 0, 0, 0, 51, 0, 31.5, 23.25, 1]},
    indent="\t",
)
ROS_CALIBRATION = """image_width: 64
image_height: 48
camera_name: head
camera_matrix:
  rows: 3
  cols: 3
  data: [50., 0., 31.5,
    0., 51., 23.25, 0., 0., 1.]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0, 0, 0, 0, 0]
"""
START = 1305031452.791720


def make_frames(count=4, camera=CAMERA):
    """Noise images, with depth in whole millimetres and 4 ms after colour."""
    rng = np.random.default_rng(0)
    shape = (camera.height, camera.width)
    frames = []
    for n in range(count):
        depth = rng.integers(1990, 2010, shape).astype(np.float32) / np.float32(1000)
        depth[:2] = 0
        stamp = round(START + n / 30, 6)
        rgb = rng.integers(0, 256, (*shape, 3), np.uint8)
        frames.append(Frame(stamp, rgb, depth, round(stamp + 0.004, 6)))
    return frames


def units(depth, scale=1000):
    return np.rint(depth * scale).astype(np.uint16)


def encoded(image, suffix=".png"):
    return cv2.imencode(suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(image, path.suffix))


def write_images(folder, frames, color="color/{}.png", depth="depth/{}.png", scale=1000):
    """The names are formatted with the frame's number, `stamp` and `ns`."""
    for n, frame in enumerate(frames):
        images = (
            (color, frame.stamp, frame.rgb),
            (depth, frame.depth_stamp, units(frame.depth, scale)),
        )
        for name, stamp, image in images:
            stamp = stamp or frame.stamp
            save(folder / name.format(n, stamp=f"{stamp:.6f}", ns=round(stamp * 1e6) * 1000), image)
    return folder


def write_tum(folder, frames):
    write_images(folder, frames, "rgb/{stamp}.png", "depth/{stamp}.png", scale=5000)
    for kind in ("rgb", "depth"):
        rows = [f"{path.stem} {kind}/{path.name}\n" for path in sorted((folder / kind).iterdir())]
        (folder / f"{kind}.txt").write_text("# timestamp filename\n" + "".join(rows))
    return folder


def assert_holds(sequence, frames, stamps=True):
    assert len(sequence) == len(frames)
    for index, expected in enumerate(frames):
        frame = sequence.read(index)
        np.testing.assert_array_equal(frame.rgb, expected.rgb)
        np.testing.assert_allclose(frame.depth, expected.depth, atol=1e-4)
        assert frame.depth.dtype == np.float32
        if stamps:
            assert abs(frame.stamp - expected.stamp) < 1e-6
            assert abs(frame.depth_stamp - expected.depth_stamp) < 1e-6


def encode_rvl(image):
    """The format's definition, one number at a time."""
    pixels, numbers, previous, n = image.ravel().tolist(), [], 0, 0
    while n < len(pixels):
        start = n
        while n < len(pixels) and not pixels[n]:
            n += 1
        middle = n
        while n < len(pixels) and pixels[n]:
            n += 1
        numbers += [middle - start, n - middle]
        for pixel in pixels[middle:n]:
            step, previous = pixel - previous, pixel
            numbers.append(2 * step if step >= 0 else -2 * step - 1)
    digits = ""
    for number in numbers:
        octal = f"{number:o}"[::-1]
        digits += "".join(f"{int(digit) + 8:x}" for digit in octal[:-1]) + octal[-1]
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *image.shape[::-1], *words)


class BagBuilder:
    """Collects messages, and writes them as a `ros1`, `sqlite3` or `mcap` bag."""

    def __init__(self, kind="sqlite3"):
        self.kind, self.records = kind, []
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
        tf = get_types_from_msg(
            "geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"
        )
        self.store.register(tf)

    def new(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, stamp, frame):
        time = self.new("builtin_interfaces/Time", *divmod(round(stamp * 1e6) * 1000, 10**9))
        return self.new("std_msgs/Header", *[0] * (self.kind == "ros1"), time, frame)

    def add(self, topic, stamp, message):
        self.records.append((round(stamp * 1e9), topic, message))

    def image(self, pixels, encoding, stamp=START, frame="optical"):
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        layout = (
            *pixels.shape[:2],
            encoding,
            pixels.dtype.byteorder == ">",
            len(data) // len(pixels),
        )
        return self.new("sensor_msgs/Image", self.header(stamp, frame), *layout, data)

    def compressed(self, data, form, stamp=START, frame="optical"):
        data = np.frombuffer(data, np.uint8)
        return self.new("sensor_msgs/CompressedImage", self.header(stamp, frame), form, data)

    def info(self, camera=CAMERA, frame="optical", distortion=(0.0,) * 5, model="plumb_bob"):
        K = camera.matrix
        matrices = np.array(distortion), K.ravel(), np.eye(3).ravel(), (K @ np.eye(3, 4)).ravel()
        roi = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        start = (self.header(START, frame), camera.height, camera.width, model)
        return self.new("sensor_msgs/CameraInfo", *start, *matrices, 0, 0, roi)

    def transform(self, translation):
        vector = self.new("geometry_msgs/Vector3", *translation)
        return self.new(
            "geometry_msgs/Transform", vector, self.new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        )

    def add_tf(self, topic, parent, child, translation):
        fields = self.header(START, parent), child, self.transform(translation)
        stamped = self.new("geometry_msgs/TransformStamped", *fields)
        self.add(topic, START, self.new("tf2_msgs/TFMessage", [stamped]))

    def add_color(self, topic, frames, frame="optical"):
        for each in frames:
            if topic.endswith("/compressed"):
                form = "rgb8; png compressed bgr8"
                message = self.compressed(encoded(each.rgb), form, each.stamp, frame)
            else:
                message = self.image(each.rgb, "rgb8", each.stamp, frame)
            self.add(topic, each.stamp, message)

    def add_depth(self, topic, frames, frame="optical", encoding="16UC1", delay=0.0):
        for each in frames:
            pixels = each.depth if encoding == "32FC1" else units(each.depth)
            if topic.endswith("/compressedDepth"):
                data, form = bytes(12) + encode_rvl(pixels), "16UC1; compressedDepth rvl"
                message = self.compressed(data, form, each.depth_stamp, frame)
            else:
                message = self.image(pixels, encoding, each.depth_stamp, frame)
            self.add(topic, each.depth_stamp + delay, message)

    def add_camera(self, frames, prefix="/camera", frame="optical", compressed=False):
        self.add(f"{prefix}/color/camera_info", START, self.info(frame=frame))
        self.add_color(f"{prefix}/color/image_raw" + "/compressed" * compressed, frames, frame)
        depth = f"{prefix}/aligned_depth_to_color/image_raw" + "/compressedDepth" * compressed
        self.add_depth(depth, frames, frame)
        return self

    def write(self, folder, trailer=b""):
        if self.kind == "ros1":
            path = folder / "recording.bag"
            writer, serialize = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            path, plugin = folder / "recording", rosbag2.StoragePlugin[self.kind.upper()]
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            serialize = self.store.serialize_cdr
        with writer:
            connections = {}
            for time, topic, message in sorted(self.records, key=lambda record: record[0]):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], time, bytes(serialize(message, kind)) + trailer)
        return path
