"""Saves a map. A second save to the same file writes only what has changed since the first."""

import itertools
import operator
import threading
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path

import numpy as np

from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.map.blocks import MapBlocks
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.storage import attitude_entry, loop_entry
from cbknn_slam_core.map.storage.map_manifest import (
    EDGE,
    EDGES_AN_ENTRY,
    FORMAT,
    MANIFEST,
    VERSION,
    KeyframeRecord,
    Manifest,
    edges_name,
)
from cbknn_slam_core.map.storage.survey_entries import survey_entries
from cbknn_slam_core.map.storage.zip_log import ZipLog

Entries = Iterator[tuple[str, bytes | None]]
Edges = tuple[Edge, ...]
_IMAGES = "color.jpg", "depth.png"
_BLOCKS = "gaussians.f32", "guesses.f32"
_MASK = "mask.bits"
_FEATURES = "descriptors.u8", "points.f32"
_ORIGINALS = "original_color.jpg", "original_depth.png"


class MapWriter:
    """For one map, and any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._log: ZipLog | None = None
        self._forget()

    def write(self, path: Path | str, map: MapBlocks) -> int:
        """Atomically: if it fails or is killed, the map that was there is whole. Gives the file's
        fingerprint."""
        target = Path(path).resolve()
        with self._lock:
            log, self._log = self._log, None
            if not (log and log.path == target and log.intact and self._update(log, map)):
                self._forget()
                log = ZipLog(target, self._changes(map))
            self._log = log
            return log.fingerprint

    def _forget(self) -> None:
        """What the file holds. Keyframes, surveys and edges never change, so they are compared by
        identity, and blocks by revision."""
        self._saved, self._manifest = MapSnapshot(), b""
        self._loops: bytes | None = None
        self._revisions: dict[int, int] = {}
        self._records: dict[int, str] = {}
        self._without_original: set[int] = set()
        self._pairs: dict[int, str] = {}
        self._attitudes: dict[int, bytes] = {}

    def _update(self, log: ZipLog, map: MapBlocks) -> bool:
        changes = self._changes(map)
        first = next(changes, None)
        return first is None or log.append(itertools.chain([first], changes))

    def _changes(self, map: MapBlocks) -> Entries:
        old, new, new_file = self._saved, map.snapshot, not self._manifest
        changed = [
            id
            for id, keyframe in new.keyframes.items()
            if keyframe is not old.keyframes.get(id)
            or new.surveys.get(id) is not old.surveys.get(id)
            or map.revision(id) != self._revisions.get(id)
        ]
        for id in changed:
            original = new.keyframes[id].original
            if original and id not in old.keyframes and not original.readable():
                self._without_original.add(id)
            with_original = id not in self._without_original
            self._records[id] = _record(
                new.keyframes[id], with_original, id in new.surveys, id in map.guesses
            )
        edge_entries = dict(_changed_edges(old.edges, new.edges))
        for start, edges in edge_entries.items():
            self._pairs[start] = ",".join(f"[{edge.a},{edge.b}]" for edge in edges)
        if (manifest := self._manifest_of(new)) != self._manifest:
            yield MANIFEST, manifest
        if new_file or not np.array_equal(new.poses, old.poses):
            yield "poses.f64", new.poses.astype("<f8").tobytes()
        for start, edges in edge_entries.items():
            rows = [(edge.T_a_b, edge.information, edge.travel) for edge in edges]
            yield edges_name(start), np.array(rows, EDGE).tobytes() if rows else None
        yield from self._attitude_entry(old.attitudes, new.attitudes, new_file)
        if (loops := loop_entry.packed(new)) != self._loops:
            self._loops = loops
            yield loop_entry.LOOPS, loops
        for id in changed:
            if map.revision(id) != self._revisions.get(id):
                for name, block in zip(_BLOCKS, map.of(id), strict=False):
                    values = block.parameters.T
                    yield f"{id}/{name}", values.astype("<f4", order="C").tobytes()
            with_original = id not in self._without_original
            yield from _keyframe_entries(old.keyframes.get(id), new.keyframes[id], with_original)
            yield from survey_entries(id, old.surveys.get(id), new.surveys.get(id))
            self._revisions[id] = map.revision(id)
        for id in old.keyframes.keys() - new.keyframes.keys():
            for name in (*_BLOCKS, _MASK, *_FEATURES, *_IMAGES, *_ORIGINALS):
                yield f"{id}/{name}", None
            yield from survey_entries(id, old.surveys.get(id), None)
            del self._revisions[id], self._records[id]
        self._saved, self._manifest = new, manifest

    def _attitude_entry(
        self, old: Mapping[int, Attitude], new: Mapping[int, Attitude], new_file: bool
    ) -> Entries:
        changed = [node for node, attitude in new.items() if attitude is not old.get(node)]
        self._attitudes |= {node: attitude_entry.packed({node: new[node]}) for node in changed}
        if new_file or changed or len(new) != len(old):
            yield attitude_entry.ATTITUDES, b"".join(map(self._attitudes.__getitem__, new))

    def _manifest_of(self, snapshot: MapSnapshot) -> bytes:
        """Its two long lists are put together from text that is kept between saves."""
        head = Manifest.model_construct(
            format=FORMAT,
            version=VERSION,
            levelled=snapshot.levelled,
            segments=snapshot.segments.tolist(),
        ).model_dump_json()
        edges = ",".join(self._pairs[n] for n in range(0, len(snapshot.edges), EDGES_AN_ENTRY))
        keyframes = ",".join(map(self._records.__getitem__, snapshot.keyframes))
        return f'{head[:-1]},"edges":[{edges}],"keyframes":[{keyframes}]}}'.encode()


def _changed_edges(old: Edges, new: Edges) -> Iterator[tuple[int, Edges]]:
    """The entries that differ, each by its first edge's index."""
    for start in range(0, max(len(old), len(new)), EDGES_AN_ENTRY):
        before, edges = (each[start : start + EDGES_AN_ENTRY] for each in (old, new))
        if len(before) != len(edges) or not all(map(operator.is_, before, edges)):
            yield start, edges


def _keyframe_entries(old: Keyframe | None, new: Keyframe, with_original: bool) -> Entries:
    if old is new:
        return
    if new.mask.any():
        yield f"{new.id}/{_MASK}", np.packbits(new.mask).tobytes()
    parts = {_IMAGES: (new.compressed.color, new.compressed.depth)}
    if old is None or old.features is not new.features:
        points = new.features.points.astype("<f4")
        parts[_FEATURES] = new.features.descriptors.tobytes(), points.tobytes()
    if with_original and new.original and (old is None or old.original is not new.original):
        original = new.original.read()
        parts[_ORIGINALS] = original.color, original.depth
    for names, contents in parts.items():
        yield from zip((f"{new.id}/{name}" for name in names), contents, strict=True)


def _record(keyframe: Keyframe, with_original: bool, surveyed: bool, guessed: bool) -> str:
    return KeyframeRecord(
        id=keyframe.id,
        stamp=keyframe.stamp,
        camera=astuple(keyframe.image.camera),
        original_camera=astuple(keyframe.original.camera)
        if with_original and keyframe.original
        else None,
        velocity=keyframe.shutter.velocity.tolist(),
        timing=keyframe.shutter.timing.tolist(),
        depth_lag=keyframe.shutter.depth_lag,
        thinning=keyframe.thinning,
        surveyed=surveyed,
        guessed=guessed,
        masked=bool(keyframe.mask.any()),
        outdated=keyframe.outdated,
    ).model_dump_json()
