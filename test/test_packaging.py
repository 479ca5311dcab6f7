import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[1]
NEEDED_FOLDERS = ("cbknn_slam_core", "cbknn_slam_ros", "csrc", "launch", "config", "rviz")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A source distribution, outside the checkout."""
    folder = tmp_path_factory.mktemp("sdist")
    setup(ROOT, "egg_info", "--egg-base", folder, "sdist", "--dist-dir", folder)
    (archive,) = folder.glob("*.tar.gz")
    subprocess.run(["tar", "xf", archive, "-C", folder], check=True)
    return folder / archive.name.removesuffix(".tar.gz")


def setup(folder, *arguments):
    subprocess.run([sys.executable, "setup.py", "--quiet", *arguments], cwd=folder, check=True)


def sources(root, *folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*") if path.is_file())
    return {path.relative_to(root) for path in paths if path.suffix not in (".pyc", ".so")}


def test_the_source_distribution_has_all_that_a_build_needs(unpacked):
    assert sources(unpacked, *NEEDED_FOLDERS) == sources(ROOT, *NEEDED_FOLDERS)


def test_an_install_has_every_file_where_ros_looks_for_it(unpacked, tmp_path):
    setup(unpacked, "build_py", "-d", tmp_path, "install_data", "-d", tmp_path)
    packages, shared = NEEDED_FOLDERS[:2], NEEDED_FOLDERS[3:]
    assert sources(tmp_path, *packages) == sources(ROOT, *packages)
    assert sources(tmp_path / "share/cbknn_slam_ros", *shared) == sources(ROOT, *shared)
    assert (tmp_path / "share/cbknn_slam_ros/package.xml").is_file()
    assert (tmp_path / "share/ament_index/resource_index/packages/cbknn_slam_ros").is_file()


@pytest.mark.parametrize("distribution", ["humble", "jazzy", "kilted", "lyrical"])
def test_rosdep_has_resolved_every_key(distribution):
    """After a change of package.xml, run scripts/check_rosdep.sh."""
    manifest = ElementTree.parse(ROOT / "package.xml").getroot()
    keys = {element.text for element in manifest if element.tag.endswith("depend")}
    rows = map(str.split, (ROOT / "test/libraries/rosdep.txt").read_text().splitlines())
    assert {key for name, key, *packages in rows if name == distribution and packages} == keys
