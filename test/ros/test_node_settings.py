"""The settings, and the shipped files that name them."""

from pathlib import Path

import pytest
import yaml

from cbknn_slam_core.errors import InputError
from cbknn_slam_ros.control.settings import resolve
from cbknn_slam_ros.parameter_page import page

ROOT = Path(__file__).resolve().parents[2]
OF_OTHERS = ("robot_localization", "nav2_params")
NODE_FILES = sorted(file for file in ROOT.glob("config/*.yaml") if file.stem not in OF_OTHERS)


def test_the_parameter_page_is_current():
    assert (ROOT / "docs/parameters.md").read_text(encoding="utf-8") == page(), (
        "run: python -m cbknn_slam_ros.parameter_page > docs/parameters.md"
    )


@pytest.mark.parametrize("file", NODE_FILES, ids=lambda file: file.name)
def test_shipped_parameter_files_are_valid(file):
    values = yaml.safe_load(file.read_text(encoding="utf-8"))["/**"]["ros__parameters"]
    values.pop("use_sim_time", None)
    assert resolve(values) != resolve({})


def test_the_node_is_live_unless_told_otherwise():
    assert resolve({"preset": "quality"})[1].schedule == "live"
    assert resolve({"schedule": "lockstep"})[1].schedule == "lockstep"


def test_a_leading_slash_is_no_part_of_a_frame():
    assert resolve({"base_frame": "/base_link"})[0].base_frame == "base_link"


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ({"odometry": "wheels"}, "odometry='wheels'"),
        ({"grid.resolution": 0}, "grid.resolution=0"),
        ({"sync_slop": float("nan")}, "sync_slop=nan"),
        ({"grid.min_height": 2}, "less than grid.max_height"),
        ({"base_frame": "odom"}, "must all differ"),
        ({"map_frame": ""}, "map_frame=''"),
        ({"preset": "fast"}, "unknown preset 'fast'"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, text):
    with pytest.raises(InputError, match=text):
        resolve(values)


def test_the_view_asks_for_latched_topics_as_latched():
    view = yaml.safe_load((ROOT / "rviz/slam.rviz").read_text(encoding="utf-8"))
    topics = [display["Topic"] for display in view["Visualization Manager"]["Displays"]]
    assert {topic["Value"]: topic["Durability Policy"] for topic in topics} == {
        "map": "Transient Local",
        "slam/gaussians": "Transient Local",
        "slam/path": "Transient Local",
        "slam/graph": "Transient Local",
        "slam/scan": "Volatile",
        "plan": "Volatile",
        "local_costmap/published_footprint": "Volatile",
        "slam/pose": "Volatile",
        "slam/render/camera": "Volatile",
        "slam/render/color": "Volatile",
    }
    docks = [view["Window Geometry"][f"Hide {side} Dock"] for side in ("Left", "Right")]
    assert docks == [False, False]  # RViz leaves them uninitialised otherwise
