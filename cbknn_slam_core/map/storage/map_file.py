"""Reads map.cbknn: an uncompressed ZIP of JSON, raw arrays and images. See docs/map-format.md."""

import zipfile
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import MASKED, Image
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.storage import attitude_entry, loop_entry
from cbknn_slam_core.map.storage.entry_reader import EntryReader, camera_of
from cbknn_slam_core.map.storage.map_manifest import (
    EDGE,
    EDGES_AN_ENTRY,
    FORMAT,
    MANIFEST,
    VERSION,
    Header,
    KeyframeRecord,
    Manifest,
    edges_name,
)
from cbknn_slam_core.map.storage.survey_entries import read_survey
from cbknn_slam_core.rendering.types import OPACITY

MAX_BYTES = 64 * 2**30
MAX_MANIFEST_BYTES = 256 * 2**20
MAX_KEYFRAME_PIXELS = 2**31
_ROUNDING = 1e-3


def read(path: Path | str, map: Map) -> None:
    """Fill an empty map."""
    try:
        entries = EntryReader(path)
        _check_sizes(entries.archive, entries.size)
        _fill(map, entries, _manifest(entries.archive))
    except OSError as error:
        raise InputError(f"cannot read the map {path}: {error.strerror or error}") from None
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is truncated, corrupt or not a cbknn map: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        entry = {"SurveyRecord": "survey.json", "LoopsRecord": loop_entry.LOOPS}.get(
            error.title, MANIFEST
        )
        where = ".".join(str(part) for part in (entry, *first["loc"]))
        raise InputError(f"the map {path} is corrupt: {where}: {first['msg']}") from None
    except InputError as error:
        raise InputError(f"cannot load the map {path}: {error}") from None
    except (KeyError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"the map {path} is corrupt: {error}") from None


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    """With nothing compressed, no entry can make us allocate more than the file holds."""
    entries = archive.infolist()
    if MANIFEST not in archive.namelist():
        raise InputError("it is a ZIP file, but not a cbknn map")
    if size > MAX_BYTES or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise InputError(f"it is past the limit of {MAX_BYTES >> 30} GB, or its index of 256 MB")
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise InputError("its entries are compressed; repack it with `zip -0`")
    if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
        raise InputError("it claims to hold more than its size")


def _manifest(archive: zipfile.ZipFile) -> Manifest:
    header = Header.model_validate_json(text := archive.read(MANIFEST))
    if header.format != FORMAT:
        raise InputError(f"its format is {header.format[:40]!r}, not a cbknn map")
    if not 1 <= header.version <= VERSION:
        raise InputError(
            f"it has format version {header.version}, and this release reads up to {VERSION}; "
            "use a newer release"
        )
    manifest = Manifest.model_validate_json(text)
    if (
        sum(record.camera[4] * record.camera[5] for record in manifest.keyframes)
        > MAX_KEYFRAME_PIXELS
    ):
        raise InputError(f"its keyframes are past the limit of {MAX_KEYFRAME_PIXELS} pixels in all")
    return manifest


def _fill(map: Map, entries: EntryReader, manifest: Manifest) -> None:
    map.levelled, graph = manifest.levelled, map.graph
    graph.segments = np.array(manifest.segments, int)
    graph.poses = se3.checked(
        entries.array("poses.f64", "<f8", len(graph.segments), 4, 4), many=True
    )
    edges = _edges(entries, manifest)
    se3.checked(edges["T_a_b"], many=True)
    if (np.linalg.eigvalsh(edges["information"]) <= 0).any() or (edges["travel"] < 0).any():
        raise ValueError("an edge's weight is not positive")
    for (a, b), edge in zip(manifest.edges, edges, strict=True):
        graph.add_edge(Edge(a, b, edge["T_a_b"], edge["information"], float(edge["travel"])))
    if manifest.version > 1:
        rows = entries.array(attitude_entry.ATTITUDES, "<f8", -1, attitude_entry.COLUMNS)
        graph.attitudes = attitude_entry.unpacked(rows, len(graph.segments))
    if loop_entry.LOOPS in entries.archive.namelist():
        loop_entry.unpack(entries.read(loop_entry.LOOPS), graph)
    map.loops, map.loaded_nodes = len(graph.open_loops), len(graph.poses)
    for record in manifest.keyframes:
        map.keyframes[record.id] = _keyframe(map, entries, record)
        map.store.put(record.id, _gaussians(entries, f"{record.id}/gaussians.f32"))
        if record.guessed:
            map.guesses.put(record.id, _gaussians(entries, f"{record.id}/guesses.f32"))
        if record.surveyed:
            map.surveys[record.id] = read_survey(entries, record.id)


def _edges(entries: EntryReader, manifest: Manifest) -> np.ndarray:
    count = len(manifest.edges)
    size = EDGES_AN_ENTRY if manifest.version > 1 else max(count, 1)
    parts = (
        entries.array(edges_name(n), "<f8", min(size, count - n), 53) for n in range(0, count, size)
    )
    return np.vstack([np.zeros((0, 53)), *parts]).view(EDGE)[:, 0]


def _gaussians(entries: EntryReader, name: str) -> np.ndarray:
    parameters = entries.array(name, "<f4", -1, native.PARAMETERS).T
    if np.abs(parameters[OPACITY:] - 0.5).max(initial=0) > 0.5 + _ROUNDING:
        raise ValueError(f"{name} holds an opacity or a colour outside 0 to 1")
    return parameters


def _keyframe(map: Map, entries: EntryReader, record: KeyframeRecord) -> Keyframe:
    id, original = record.id, None
    stored = entries.pair(camera_of(record.camera), f"{id}/")
    if record.original_camera:
        in_file = entries.original(Camera(*record.original_camera), f"{id}/original_")
        original = map.archive.adopt(in_file)
    points = entries.array(f"{id}/points.f32", "<f4", -1, 3)
    features = Features(entries.array(f"{id}/descriptors.u8", "u1", len(points), 32), points)
    rgb, depth = stored.decoded()
    if record.masked:
        bits = np.unpackbits(entries.array(f"{id}/mask.bits", "u1", -(-depth.size // 8)))
        depth[bits[: depth.size].reshape(depth.shape) > 0] = MASKED
    image = Image.of(stored.camera, rgb, depth, CPU)
    shutter = ShutterMotion(np.array(record.velocity), np.array(record.timing), record.depth_lag)
    keyframe = Keyframe(
        id, record.stamp, image, shutter, features, original, record.thinning, record.outdated
    )
    vars(keyframe)["compressed"] = stored  # so that saving again loses nothing to JPEG
    return keyframe
