"""Damage small valid inputs at random, and see that each is read or refused in one line.

    python benchmarks/corrupt_inputs.py [--count 10000] [--seed 0] [--only depth-png,map]

Any other exception, a warning, a slow answer or a harmed map is a fault, and makes the exit
status 1. A hang ends the run with a traceback.
"""

import atexit
import faulthandler
import functools
import json
import random
import re
import resource
import struct
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import zstandard

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.config import Config
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.pose_error import pose_metrics
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.yaml_file import read_mapping
from cbknn_slam_core.io.images.image_messages import decode_depth
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.slam import Slam

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))
import capture_layouts
import left_bags
import recordings

SLOW_SECONDS = 10
HANG_SECONDS = 120
FRAMES = recordings.make_frames(3)
MOUNT = "0.2 0 0.5 -0.5 0.5 -0.5 0.5\n"
WORDS = [
    *("nan", "inf", "-1", "0", "1e308", "1e-320", "9" * 30, "9" * 5000, "", "[]", "{}", "null"),
    *(
        "[" * 999,
        "&a [*a]",
        "!!python/name:os.system",
        "\0",
        "\x1b[2J",
        "é",
        "../..",
        '"\\U99999999"',
    ),
]
INTEGERS = [0, 1, 255, 8193, 65535, 2**24, 2**31 - 1, 2**31, 2**32 - 1]


def damaged(data, rng):
    """Bytes changed, lost or repeated; a size or a word replaced by an awkward one."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        # Sizes and offsets gather at a file's two ends.
        edge = min(len(data), 200)
        at = rng.choice(
            [rng.randint(0, len(data)), rng.randint(0, edge), len(data) - rng.randint(0, edge)]
        )
        end = at + rng.choice([1, 4, 64])
        match rng.randrange(7):
            case 0:
                data[at:end] = rng.randbytes(len(data[at:end]))
            case 1:
                del data[at:]
            case 2:
                del data[at:end]
            case 3:
                data[at:at] = data[at:end] * rng.choice([1, 100])
            case 4:
                data[at : at + 4] = struct.pack(rng.choice("<>") + "I", rng.choice(INTEGERS))
            case _:
                if words := list(re.finditer(rb"[\w.+-]+", bytes(data[:4096]))):
                    word = rng.choice(words)
                    data[word.start() : word.end()] = rng.choice(WORDS).encode()
    return with_png_checksums(data) if rng.random() < 0.5 else bytes(data)


def with_png_checksums(data):
    """Otherwise nearly all damage to a PNG would stop at its checksum."""
    at = 8 if data.startswith(b"\x89PNG") else len(data)
    while at + 12 <= len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "big")
        data[end : end + 4] = struct.pack(">I", zlib.crc32(data[at + 4 : end]))
        at = end + 4
    return bytes(data)


def read_all(path):
    sequence = open_input(path)
    for index in range(len(sequence)):
        frame = sequence.read(index)
        size = (sequence.camera.height, sequence.camera.width)
        assert (frame.rgb.shape, frame.rgb.dtype) == ((*size, 3), np.uint8)
        assert (frame.depth.shape, frame.depth.dtype) == (size, np.float32)
        assert np.isfinite(frame.stamp) and np.isfinite(frame.depth).all()
    still = Trajectory(np.array([frame.stamp for frame in FRAMES]), np.stack([np.eye(4)] * 3))
    json.dumps(pose_metrics(still, sequence.ground_truth), allow_nan=False)


# Each of these makes a valid input in a folder, and returns the file to damage and its reader.


def image(name, color="color/{}.png", depth="depth/{}.png"):
    def make(folder):
        recordings.write_images(folder, FRAMES[:1], color, depth)
        (folder / "K.txt").write_text(recordings.MATRIX)
        return folder / name, lambda: read_all(folder)

    return make


def tum_file(name, content=None):
    def make(folder):
        recordings.write_tum(folder, FRAMES)
        rows = [f"{frame.stamp:.6f} {n} 0 0 0 0 0 1\n" for n, frame in enumerate(FRAMES)]
        (folder / "groundtruth.txt").write_text("".join(rows))
        (folder / (name if content else "K.txt")).write_text(content or recordings.MATRIX)
        return folder / name, lambda: read_all(folder)

    return make


def array(suffix):
    def make(folder):
        recordings.write_images(folder, FRAMES[:1])
        capture_layouts.save_array(path := folder / f"depth/0.{suffix}", FRAMES[0].depth)
        (folder / "K.txt").write_text(recordings.MATRIX)
        return path, lambda: read_all(folder)

    return make


def capture(write, name):
    def make(folder):
        write(folder, FRAMES, capture_layouts.turning(FRAMES, 1, np.eye(4)))
        return folder / name, lambda: read_all(folder)

    return make


def icl_nuim(folder):
    capture_layouts.write_associations(folder, FRAMES)
    (folder / "K.txt").write_text(recordings.MATRIX)
    (folder / "traj0.gt.freiburg").write_text("".join(f"{n} {n} 0 0 0 0 0 1\n" for n in range(3)))
    return folder / "associations.txt", lambda: read_all(folder)


def zstd_image(folder):
    path, make = folder / "message", recordings.BagBuilder()
    path.write_bytes(left_bags.zstd_transport(recordings.units(FRAMES[0].depth), "16UC1"))
    return path, lambda: decode_depth(make.compressed(path.read_bytes(), "zstd"))


def viewer_recording(folder):
    path = left_bags.write_viewer_recording(folder, FRAMES, compressed=False)
    return path, lambda: read_all(path)


def left_bag(kind, suffix=""):
    """Without its end, or compressed, and without its metadata."""

    def make(folder):
        *_, last = left_bags.write_parts(folder, recordings.make_frames(8), kind, count=2)
        data, path = last.read_bytes(), last.with_name(last.name + suffix)
        last.unlink()
        path.write_bytes(zstandard.compress(data) if suffix == ".zstd" else data[:-12_288])
        return path, lambda: read_all(path.parent)

    return make


def cut_chunks(kind, compression):
    def make(folder):
        recordings.BagBuilder(kind).add_camera(recordings.make_frames(8)).write(folder)
        path = left_bags.in_compressed_chunks(next(folder.rglob("recording*.*")), compression)
        path.write_bytes(path.read_bytes()[:-12_288])
        return path, lambda: read_all(path)

    return make


def pending_log(folder):
    whole = recordings.BagBuilder().add_camera(recordings.make_frames(8)).write(folder)
    left = left_bags.with_pending_log(next(whole.glob("*.db3")), folder / "left")
    return next(left.glob("*-wal")), lambda: read_all(left)


def beside_images(name, content):
    """A file that is read beside a TUM folder's own, with a mount for any odometry."""

    def make(folder):
        _, read = tum_file("K.txt")(folder)
        (folder / "mount.txt").write_text(MOUNT)
        (folder / name).write_text(content)
        return folder / name, read

    return make


def stamped(numbers):
    return "".join(f"{frame.stamp:.6f} {numbers}\n" for frame in FRAMES)


def pose_file(folder):
    recordings.write_images(folder, FRAMES, "frame-{:06}.color.png", "frame-{:06}.depth.png")
    (folder / "K.txt").write_text(recordings.MATRIX)
    for n, T in enumerate(capture_layouts.turning(FRAMES, 1, np.eye(4))):
        np.savetxt(path := folder / f"frame-{n:06}.pose.txt", T)
    return path, lambda: read_all(folder)


def infrared(folder):
    frame = replace(FRAMES[0], rgb=FRAMES[0].rgb[..., 0].astype(np.uint16) << 4)
    recordings.write_images(folder, [frame], "ir/{}.png")
    (folder / "K.txt").write_text(recordings.MATRIX)
    return folder / "ir/0.png", lambda: read_all(folder)


def settings(folder):
    path = folder / "settings.yaml"
    path.write_text("threads: 2\nsmoothing:\n  k0: 5\n  color: false\ndepth.max: 4.5\n")
    return path, lambda: Config().updated(read_mapping(path))


def rvl(folder):
    path, make = folder / "message", recordings.BagBuilder()
    stream = recordings.encode_rvl(recordings.units(FRAMES[0].depth))
    path.write_bytes(struct.pack("<iff", 0, 10100, -1009) + stream)
    return path, lambda: decode_depth(
        make.compressed(path.read_bytes(), "32FC1; compressedDepth rvl")
    )


def bag(kind, pattern):
    def make(folder):
        path = recordings.BagBuilder(kind).add_camera(FRAMES, compressed=True).write(folder)
        return next(folder.rglob(pattern)), lambda: read_all(path)

    return make


def saved_map(entry=None):
    """With `entry`, the damage is inside the archive, behind a right checksum."""

    def make(folder):
        slam, frames = mapped_room()
        slam.save(whole := folder / "whole.cbknn")
        with zipfile.ZipFile(whole) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        name = entry and next(name for name in entries if name.endswith(entry))
        path, tried = folder / "damaged", folder / "tried.cbknn"
        path.write_bytes(entries[name] if entry else whole.read_bytes())

        def read():
            if entry:
                with zipfile.ZipFile(tried, "w") as archive:
                    for each, data in (entries | {name: path.read_bytes()}).items():
                        archive.writestr(each, data)
            load_and_use(slam, tried if entry else path, whole, frames)

        return path, read

    return make


@functools.cache
def mapped_room():
    sequence = demo_sequence(camera=CAMERA.binned(3))
    frames = [sequence.read(n) for n in range(0, 40, 2)]
    slam = Slam(sequence.camera, Config(device="cpu"))
    atexit.register(slam.close)
    for frame in frames:
        slam.process(frame)
    slam.finish()
    return slam, frames[:2]


def load_and_use(slam, path, whole, frames):
    """A refused map must leave the running one as it was; an accepted one must work."""
    after = whole.with_name("after.cbknn")
    try:
        slam.load(path)
    except InputError:
        slam.save(after)
        assert after.read_bytes() == whole.read_bytes(), "the running map was harmed"
        raise
    try:
        for frame in frames:
            pose = slam.process(frame).T_world_camera
            assert pose is None or np.isfinite(pose).all()
        slam.save(after)
        slam.load(after)
    except InputError as error:
        raise AssertionError("a map was accepted, and then could not be used") from error
    finally:
        slam.load(whole)


KINDS = {
    "color-png": image("color/0.png"),
    "color-jpeg": image("color/0.jpg", color="color/{}.jpg"),
    "infrared-png": infrared,
    "depth-png": image("depth/0.png"),
    "depth-tiff": image("depth/0.tiff", depth="depth/{}.tiff"),
    "depth-rvl": rvl,
    "depth-exr": array("exr"),
    "depth-npy": array("npy"),
    "depth-npz": array("npz"),
    "depth-zstd": zstd_image,
    "record3d-metadata": capture(capture_layouts.write_record3d, "metadata.json"),
    "stray-video": capture(capture_layouts.write_stray_scanner, "rgb.mp4"),
    "stray-confidence": capture(capture_layouts.write_stray_scanner, "confidence/000001.png"),
    "stray-odometry": capture(capture_layouts.write_stray_scanner, "odometry.csv"),
    "stray-imu": capture(capture_layouts.write_stray_scanner, "imu.csv"),
    "openloris-sensors": capture(capture_layouts.write_openloris, "sensors.yaml"),
    "openloris-mounts": capture(capture_layouts.write_openloris, "trans_matrix.yaml"),
    "openloris-odometry": capture(capture_layouts.write_openloris, "odom.txt"),
    "openloris-imu": capture(capture_layouts.write_openloris, "d400_accelerometer.txt"),
    "associations": icl_nuim,
    "index": tum_file("rgb.txt"),
    "ground-truth": tum_file("groundtruth.txt"),
    "pose-file": pose_file,
    "odometry": beside_images("odometry.txt", stamped("1 2 0 0 0 0 1")),
    "mount": beside_images("mount.txt", MOUNT),
    "imu": beside_images("imu.txt", stamped("0 0 0.1 0 -9.8 0")),
    "intrinsics-depth": beside_images("intrinsic_depth.txt", "40 41 31.5 23.25\n"),
    "intrinsics-text": tum_file("K.txt"),
    "intrinsics-json": tum_file("intrinsics.json", recordings.OPEN3D),
    "intrinsics-yaml": tum_file("ost.yaml", recordings.ROS_CALIBRATION),
    "intrinsics-csv": tum_file("camera.csv", "fx,fy,cx,cy,width,height\n50,51,31.5,23.25,64,48\n"),
    "intrinsics-orb-slam": tum_file("TUM2.yaml", capture_layouts.ORB_SLAM_2),
    "intrinsics-kalibr": tum_file("camchain.yaml", capture_layouts.KALIBR),
    "settings": settings,
    "bag-ros1": bag("ros1", "*.bag"),
    "bag-sqlite3": bag("sqlite3", "*.db3"),
    "bag-mcap": bag("mcap", "*.mcap"),
    "bag-cut-ros1": left_bag("ros1", ".active"),
    "bag-cut-sqlite3": left_bag("sqlite3"),
    "bag-cut-mcap": left_bag("mcap"),
    "bag-cut-lz4": cut_chunks("mcap", "LZ4"),
    "bag-cut-bz2": cut_chunks("ros1", "BZ2"),
    "bag-sqlite3-log": pending_log,
    "bag-zstd": left_bag("mcap", ".zstd"),
    "bag-realsense": viewer_recording,
    "bag-metadata": bag("mcap", "metadata.yaml"),
    "map": saved_map(),
    "map-index": saved_map("map.json"),
    "map-poses": saved_map("poses.f64"),
    "map-edges": saved_map("edges.f64"),
    "map-gaussians": saved_map("gaussians.f32"),
    "map-points": saved_map("points.f32"),
    "map-depth": saved_map("depth.png"),
}


def outcome(read):
    """`read`, `refused`, or the description of a fault."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        try:
            read()
            result = "read"
        except InputError as error:
            one_line = len(str(error)) > 10 and "\n" not in str(error)
            result = "refused" if one_line else f"not one line: {str(error)[:200]!r}"
        except Exception:
            result = traceback.format_exc(limit=-3)
    if time.process_time() - start > SLOW_SECONDS:
        return "slow"
    return f"warning: {caught[0]}" if caught else result


def try_kind(name, count, seed, folder):
    path, read = KINDS[name](folder)
    original, tally = path.read_bytes(), Counter()
    assert outcome(read) == "read", f"the undamaged {name} is not read"
    for case in range(count):
        path.write_bytes(damaged(original, random.Random(f"{seed} {name} {case}")))
        result = outcome(read)
        if result not in ("read", "refused"):
            print(f"FAULT in {name}, case {case}: {result}")
            result = "faults"
        tally[result] += 1
    return tally


def main():
    parser = Parser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000, help="inputs, over all kinds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default=",".join(KINDS), help="default: %(default)s")
    arguments = parser.parse_args()
    names, total = arguments.only.split(","), Counter()
    for n, name in enumerate(names):
        with tempfile.TemporaryDirectory() as folder:
            count = len(range(n, arguments.count, len(names)))
            tally = try_kind(name, count, arguments.seed, Path(folder))
        print(f"{name:20} {tally['read']:5} read {tally['refused']:5} refused", flush=True)
        total += tally
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{total.total()} inputs, {total['faults']} faults; peak memory {peak} MiB")
    return int(total["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
