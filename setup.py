"""Builds the package for pip and for colcon. The native module is CMake's work."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# `colcon build --symlink-install` runs a link to this file, in another folder.
ROOT = Path(__file__).resolve().parent
MANIFEST = ElementTree.parse(ROOT / "package.xml")
NAME = MANIFEST.findtext("name")


class CMakeBuild(build_ext):
    def run(self):
        if self.inplace:
            # pip would use a new folder each time, and nothing would be rebuilt incrementally.
            self.build_temp = f"build/in-place-{sysconfig.get_config_var('SOABI')}"
        super().run()

    def build_extension(self, extension):
        if not shutil.which("cmake"):
            raise SystemExit("Building needs CMake 3.22 or later on PATH.")
        folder = Path(self.build_temp).resolve()
        configure = [
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={folder}",
            *pybind11_location(),
            *eigen_location(),
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        cmake("-S", ROOT / "csrc", "-B", folder, *configure)
        cmake("--build", folder, "--target", "_native", "--parallel", jobs)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / target.name, target)


def cmake(*arguments):
    if subprocess.run(["cmake", *arguments]).returncode:
        raise SystemExit("The native build failed; see above, and docs/install.md.")


def pybind11_location():
    """Without the Python package, CMake finds the system's pybind11-dev."""
    if not find_spec("pybind11"):
        return []
    import pybind11

    return [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"]


def eigen_location():
    """Without the Python package, CMake finds the system's libeigen3-dev."""
    try:
        package = distribution("cmeel-eigen")
    except PackageNotFoundError:
        return []
    return [f"-DEigen3_DIR={package.locate_file('cmeel.prefix/share/eigen3/cmake')}"]


def requirements(folder):
    return (folder / "requirements.txt").read_text(encoding="utf-8").splitlines()


def shared(folder, *patterns):
    paths = sorted(path for pattern in patterns for path in (ROOT / folder).glob(pattern))
    return f"share/{NAME}/{folder}", [str(path.relative_to(ROOT)) for path in paths]


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    install_requires=requirements(ROOT),
    extras_require={
        "lpips": ["lpips"],
        "viewer": ["viser>=1.1,<2"],
        "test": requirements(ROOT / "test"),
    },
    packages=find_packages(str(ROOT), include=["cbknn_slam_*"]),
    package_data={"cbknn_slam_core.evaluation.report": ["*.html", "*.css", "*.js"]},
    include_package_data=False,
    ext_modules=[Extension("cbknn_slam_core._native", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("launch", "*.py"),
        shared("config", "*.yaml", "*.xml"),
        shared("rviz", "*.rviz"),
    ],
    entry_points={
        "console_scripts": [
            "cbknn-slam = cbknn_slam_core.cli.main:main",
            "slam_node = cbknn_slam_ros.node:main",
            "demo_camera = cbknn_slam_ros.demo.camera:main",
            "demo_robot = cbknn_slam_ros.demo.robot:main",
            "nav2_starter = cbknn_slam_ros.nav2.starter:main",
            "cmd_vel_relay = cbknn_slam_ros.nav2.relay:main",
            "player = cbknn_slam_ros.player:main",
        ]
    },
)
