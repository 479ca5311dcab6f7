"""Bags as recorders leave them, and as the RealSense Viewer and the `zstd` transport write them."""

import gzip
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace

import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from recordings import CAMERA, START, BagBuilder, units
from rosbags import rosbag1


def zstd_transport(pixels, encoding, compress=gzip.compress):
    heading = struct.pack("<IIBII", *pixels.shape[:2], 0, pixels[0].nbytes, len(encoding))
    return heading + encoding.encode() + compress(pixels.tobytes())


def zstd_camera(frames):
    bag = BagBuilder()
    bag.add("/camera/color/camera_info", START, bag.info())
    for frame in frames:
        for topic, stamp, data in (
            ("color", frame.stamp, zstd_transport(frame.rgb, "rgb8")),
            ("stereo", frame.depth_stamp, zstd_transport(units(frame.depth), "16UC1")),
        ):
            bag.add(f"/camera/{topic}/image_raw/zstd", stamp, bag.compressed(data, "zstd", stamp))
    return bag


def compress_messages(db3):
    with closing(sqlite3.connect(db3)) as database, database:
        database.create_function("packed", 1, zstandard.compress)
        database.execute("UPDATE messages SET data = packed(data)")


def write_viewer_recording(folder, frames, compressed=True):
    """Depth is in quarters of a millimetre, from 25 mm to the colour camera's right."""
    bag, color, depth = BagBuilder(), "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    bag.add_color(f"{color}/image/data", frames, "Color")
    quarters = [replace(frame, depth=4 * frame.depth) for frame in frames]
    bag.add_depth(f"{depth}/image/data", quarters, "Depth", "mono16")
    texts = [("/device_0/sensor_0/option/Depth_Units/value", "0.000250")]
    for stream, fx, x in (color, CAMERA.fx, 0.025), (depth, 49, 0):
        texts.append((f"{stream}/tf/ref_0", f"rotation=1,0,0,0,1,0,0,0,1;translation={x},0,0"))
        for size in "width=128;height=96", "width=64;height=48":
            lens = "model=Inverse Brown Conrady;coeffs=0,0,0,0,0"
            texts.append(
                (f"{stream}/camera_info", f"{size};fx={fx};ppx=31.5;fy=51;ppy=23.25;{lens}")
            )
    for topic, text in texts:
        bag.add(topic, 0, bag.new("std_msgs/String", text))
    path = next(bag.write(folder).glob("*.db3")).rename(folder / "20260101_120000.db3")
    if compressed:
        compress_messages(path)
    return path


def write_parts(folder, frames, kind, count=3):
    """A split recording without its metadata. Only the first part has the CameraInfo."""
    (folder / "parts").mkdir()
    size, parts = len(frames) // count, []
    for n in range(count):
        bag = BagBuilder(kind).add_camera(frames[n * size : (n + 1) * size])
        del bag.records[: min(n, 1)]
        (folder / str(n)).mkdir()
        bag.write(folder / str(n))
        file = next(p for p in (folder / str(n)).rglob("recording*.*"))
        stamp = f"_2026-01-01-12-00-0{n}" * (kind == "ros1")
        parts.append(file.rename(folder / f"parts/run{stamp}_{n}{file.suffix}"))
    return parts


def in_compressed_chunks(whole, compression):
    """A copy of an MCAP file or a ROS 1 bag, beside it."""
    path = whole.with_stem("chunks")
    if whole.suffix == ".mcap":
        with whole.open("rb") as source, path.open("wb") as target:
            writer, ids = Writer(target, 30_000, CompressionType[compression]), {}
            writer.start("ros2")
            for schema, channel, message in make_reader(source).iter_messages():
                if channel.id not in ids:
                    schema_id = writer.register_schema(schema.name, schema.encoding, schema.data)
                    ids[channel.id] = writer.register_channel(channel.topic, "cdr", schema_id)
                writer.add_message(ids[channel.id], message.log_time, message.data, 0)
            writer.finish()
    else:
        writer, store = rosbag1.Writer(path), BagBuilder("ros1").store
        writer.set_compression(writer.CompressionFormat[compression])
        writer.chunk_threshold = 30_000
        with rosbag1.Reader(whole) as reader, writer:
            copies = {
                each.id: writer.add_connection(each.topic, each.msgtype, typestore=store)
                for each in reader.connections
            }
            for connection, time, data in reader.messages():
                writer.write(copies[connection.id], time, data)
    return path


def with_pending_log(path, left):
    """A copy of an sqlite3 bag in the folder `left`, with its later messages in a `-wal` file."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 9").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 9; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree(path.parent, left, ignore=shutil.ignore_patterns("*.yaml", "*-shm"))
    return left
