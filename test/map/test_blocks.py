"""Readers get blocks that never change, and a save writes only the new ones."""

import os
import resource
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from surveys import Surveyed, base_at

from cbknn_slam_core import Config, InputError
from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.estimation.keyframe_graph import Loop
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.rendering.types import OPACITY

MOUNT = pose((0.1, 0, 0.4), pitch=10)
BLOCK_BYTES = 14 * 4 * 2000
FLAT = np.full((120, 160), 2.0)


@pytest.fixture
def surveyed():
    surveyed = Surveyed(MOUNT)
    for id in range(12):
        surveyed.look(base_at(0.1 * id) @ MOUNT, depth=FLAT)
        surveyed.map.store.put(id, 0.1 + 0.9 * np.random.default_rng(id).random((14, 2000)))
    for n in range(300):
        surveyed.map.graph.add_edge(Edge(n % 11, 11, np.eye(4), np.eye(6), n))
    return surveyed


def edit(map, id):
    map.store.block(id, trainable=True).parameters[0, :5] += 1


def as_saved_afresh(blocks, folder):
    MapWriter().write(folder / "afresh", blocks)
    return (folder / "afresh").read_bytes()


def as_loaded(path):
    with opened(path, Config(device="cpu")) as map:
        return as_saved_afresh(map.blocks(), path.parent)


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("rests", [True, False])
def test_a_readers_block_never_changes_and_only_an_edit_makes_a_new_one(surveyed, trainable, rests):
    map = surveyed.map
    first = map.blocks()
    kept = first.gaussians().packed()
    for count in (1999, 1998):
        before = map.blocks()
        map.store.block(4)
        map.store.block(3, trainable).parameters[OPACITY, count] = 0
        map.store.rest_all_but([] if rests else [3, 4])
        after = map.blocks()
        assert [id for id in range(12) if after.blocks[id] is not before.blocks[id]] == [3]
        assert after.blocks[3].revision > before.blocks[3].revision
        assert (before.blocks[3].count, after.blocks[3].parameters.shape[1]) == (count + 1, count)
    assert np.array_equal(first.gaussians().packed(), kept)


def test_a_second_save_writes_only_what_changed(surveyed, tmp_path):
    map, writer, path = surveyed.map, MapWriter(), tmp_path / "map"
    writer.write(path, map.blocks())
    whole = path.stat()
    writer.write(path, map.blocks())
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (whole.st_size, whole.st_mtime_ns)
    edit(map, 5)
    writer.write(path, map.blocks())
    assert BLOCK_BYTES < path.stat().st_size - whole.st_size < 1.2 * BLOCK_BYTES
    assert path.stat().st_ino == whole.st_ino


def test_after_every_kind_of_change_a_plain_copy_holds_the_map(surveyed, tmp_path):
    map, writer, path = surveyed.map, MapWriter(), tmp_path / "map"
    changes = [
        lambda: surveyed.look(base_at(1.3) @ MOUNT, depth=FLAT, kept=False),
        lambda: surveyed.look(base_at(1.4) @ MOUNT, depth=FLAT / 2, kept=False),
        lambda: surveyed.look(base_at(1.5) @ MOUNT, depth=FLAT / 3, kept=False),
        lambda: map.forget(11),
        lambda: surveyed.look(base_at(1.6) @ MOUNT, depth=FLAT),
        lambda: map.graph.add_edge(Edge(0, 12, np.eye(4), np.eye(6))),
        lambda: map.graph.add_edge(Edge(1, 12, np.eye(4), np.eye(6), loop=12)),
        lambda: map.graph.loops.update({12: Loop(1, 12, np.eye(4), base_at(1), (12, 1))}),
        lambda: map.graph.loops.update({12: replace(map.graph.loops[12], support=2, against=0.1)}),
        lambda: map.graph.switch_off(map.graph.loops[12]),
        lambda: map.graph.loops.clear(),
        lambda: setattr(map.graph, "edges", map.graph.edges[100:]),
        lambda: setattr(map.graph, "poses", base_at(1) @ map.graph.poses),
        lambda: map.keyframes.update({2: replace(map.keyframes[2], image=map.keyframes[12].image)}),
        lambda: map.graph.attitudes.update({3: Attitude(np.eye(3)[1], np.eye(3))}),
        lambda: map.graph.attitudes.update({3: Attitude(np.eye(3)[2], np.eye(3))}),
        lambda: map.graph.attitudes.clear(),
        lambda: map.touch(0),
    ]
    writer.write(path, map.blocks())
    inode = path.stat().st_ino
    for change in changes:
        change()
        writer.write(path, map.blocks())
        assert as_loaded(shutil.copy(path, tmp_path / "copy")) == as_saved_afresh(
            map.blocks(), tmp_path
        )
        with zipfile.ZipFile(path) as ours, zipfile.ZipFile(tmp_path / "afresh") as afresh:
            assert sorted(ours.namelist()) == sorted(afresh.namelist())
    assert path.stat().st_ino == inode


def test_the_file_does_not_grow_without_bound(surveyed, tmp_path):
    map, writer, path, sizes = surveyed.map, MapWriter(), tmp_path / "map", []
    for _ in range(12):
        for id in range(6):
            edit(map, id)
        writer.write(path, map.blocks())
        sizes.append(path.stat().st_size)
    assert max(sizes) < 2 * sizes[0] + 2**20 + 7 * BLOCK_BYTES and sizes[0] in sizes[1:]


def test_an_update_cut_short_at_any_byte_leaves_the_previous_map(surveyed, tmp_path):
    map, writer, path = surveyed.map, MapWriter(), tmp_path / "map"
    writer.write(path, map.blocks())
    before = path.read_bytes()
    edit(map, 5)
    writer.write(path, map.blocks())
    after = path.read_bytes()
    for end in (len(before) + 1, len(after) - 20_000, len(after) - 1, len(after)):
        path.write_bytes(before + after[len(before) : end])
        assert as_loaded(path) == before
    path.write_bytes(after[: len(before)])
    with pytest.raises(InputError, match="truncated"):
        as_loaded(path)


def test_a_disk_that_fills_during_an_update_leaves_the_file_as_it_was(surveyed, tmp_path):
    map, writer, path = surveyed.map, MapWriter(), tmp_path / "map"
    writer.write(path, map.blocks())
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    edit(map, 5)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 50_000, limits[1]))
    try:
        with pytest.raises(OSError):
            writer.write(path, map.blocks())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    writer.write(path, map.blocks())
    assert as_loaded(path) == as_saved_afresh(map.blocks(), tmp_path)


@pytest.mark.parametrize("meddling", ["link", "overwrite", "remove"])
def test_a_file_that_others_have_touched_is_written_anew(surveyed, tmp_path, meddling):
    map, writer, path = surveyed.map, MapWriter(), tmp_path / "map"
    writer.write(path, map.blocks())
    before = path.read_bytes()
    if meddling == "link":
        os.link(path, tmp_path / "backup")
    elif meddling == "overwrite":
        path.write_bytes(before[:1000])
    else:
        path.unlink()
    edit(map, 5)
    writer.write(path, map.blocks())
    assert path.read_bytes() == as_saved_afresh(map.blocks(), tmp_path)
    assert meddling != "link" or (tmp_path / "backup").read_bytes() == before
