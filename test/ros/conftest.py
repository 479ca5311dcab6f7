"""ROS on loopback in a private domain, with this checkout installed as a package."""

import importlib.util
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT, STAND_INS = HERE.parents[1], HERE / "stand_ins"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = (
    "1"  # as Humble always does; read when messages are imported
)
sys.path.append(str(STAND_INS))  # last, so that a real package wins


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """Gives the installation prefix."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    prefix = tmp_path_factory.mktemp("install")
    install_package(prefix)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_DOMAIN_ID", str(20 + os.getpid() % 50))
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        patch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(HERE / "fastdds_loopback.xml"))
        patch.setenv("ROS_LOG_DIR", str(prefix / "log"))
        patch.setenv("AMENT_PREFIX_PATH", str(prefix), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{prefix / 'python'}", prepend=os.pathsep)
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        yield prefix
        rclpy.shutdown()


def install_package(prefix):
    for folder in "python", "lib/cbknn_slam_ros", "share/ament_index/resource_index/packages":
        (prefix / folder).mkdir(parents=True)
    (prefix / "share/ament_index/resource_index/packages/cbknn_slam_ros").touch()
    (prefix / "share/cbknn_slam_ros").symlink_to(ROOT)
    programs = re.findall(
        r'"(\w+) = cbknn_slam_ros\.([\w.]+):main"', (ROOT / "setup.py").read_text()
    )
    for name, module in programs:
        script = prefix / "lib/cbknn_slam_ros" / name
        script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m cbknn_slam_ros.{module} "$@"\n')
        script.chmod(0o755)
    for name in "tf2_ros", "message_filters", "cv_bridge", "launch", "launch_ros":
        origin = Path(importlib.util.find_spec(name).origin)
        if STAND_INS in origin.parents:
            entry = origin.relative_to(STAND_INS).parts[0]
            (prefix / "python" / entry).symlink_to(STAND_INS / entry)


def _rigs(ros, tmp_path_factory):
    from ros_rig import Rig

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Rig(tmp_path_factory.mktemp("rig"), **options))


new_rig = pytest.fixture(_rigs)
new_shared_rig = pytest.fixture(_rigs, scope="module")
