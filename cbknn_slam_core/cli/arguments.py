"""The flags that several commands share: which frames to read, and with which settings."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cbknn_slam_core.config import PRESETS, SYNTHETIC_SETTINGS, Config
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.text_file import located
from cbknn_slam_core.io.files.yaml_file import read_mapping
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import DEMOS, open_input
from cbknn_slam_core.io.recording import InputOptions
from cbknn_slam_core.io.sequence import Sequence

INPUT_HELP = f"a data set, a phone's capture, a folder of images, a bag, {' or '.join(DEMOS)}"
_ONLY_FLAGS = {"preset", "depth_scale", "depth_topic", "intrinsics"}
"""Names that people try with --set, since most are parameters of the node."""


def user_path(text: str) -> Path:
    """The shell leaves the tilde in --out=~/maps alone."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def bounded(kind: type, low: float, high: float = 2**31) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is outside {low:g} to {high:g}")
        return value

    return number


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    """For `open_sequence`, beside an argument named `input`."""
    add = parser.add_argument_group("input").add_argument
    add("--intrinsics", metavar="FX,FY,CX,CY", help="the colour camera's, in pixels; or a file")
    add(
        "--depth-scale",
        type=bounded(float, 0.01, 1e6),
        metavar="UNITS_PER_METRE",
        help="by default the data set's own; otherwise integers are millimetres, floats metres",
    )
    add("--color-topic", metavar="TOPIC", help="where a bag has several")
    add("--depth-topic", metavar="TOPIC", help="where a bag has several")


def add_frame_flags(parser: argparse.ArgumentParser) -> None:
    """For `chosen_frames`."""
    add = parser.add_argument_group("frames").add_argument
    add("--start", type=bounded(int, 0), default=0, metavar="N", help="skip the first N frames")
    add("--stride", type=bounded(int, 1), default=1, metavar="N", help="use every Nth frame")
    add("--max-frames", type=bounded(int, 1), metavar="N", help="stop after N frames")


def add_settings_flags(parser: argparse.ArgumentParser) -> None:
    """For `chosen_config`."""
    add = parser.add_argument_group("settings, each overriding those before it").add_argument
    add("--preset", choices=PRESETS, default="realtime", help="default: %(default)s")
    add("--config", type=user_path, metavar="FILE", help="a YAML file of settings")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting by its dotted name, such as smoothing.color=false; may be repeated",
    )
    add("--device", choices=("auto", "cpu", "cuda"), help="default: a CUDA card if one works")


def open_sequence(arguments: argparse.Namespace, every_depth: bool = False) -> Sequence:
    options = InputOptions(
        None if arguments.intrinsics is None else parse_intrinsics(arguments.intrinsics),
        arguments.depth_scale,
        arguments.color_topic,
        arguments.depth_topic,
        every_depth,
    )
    return open_input(arguments.input, options)


def chosen_frames(arguments: argparse.Namespace, sequence: Sequence) -> range:
    frames = range(arguments.start, len(sequence), arguments.stride)[: arguments.max_frames]
    if not frames:
        raise InputError(
            f"no usable frame: --start is {arguments.start}, of {len(sequence)} frames"
        )
    return frames


def _meaning(value: str) -> object:
    """4 and 4.0 are one value, and so are True and true."""
    try:
        return float(value).hex()
    except ValueError:
        return value.lower()


def chosen_config(arguments: argparse.Namespace, synthetic: bool = False) -> Config:
    config = Config.preset(arguments.preset).updated(SYNTHETIC_SETTINGS if synthetic else {})
    changes: dict[str, Any] = {}
    for assignment in arguments.set:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        name, value = name.strip().removesuffix(":"), value.strip()  # ROS users write KEY:=VALUE
        if _meaning(earlier := changes.setdefault(name, value)) != _meaning(value):
            raise InputError(f"--set {name} is given twice, as {earlier} and {value}; keep one")
    if flag := min(changes.keys() & _ONLY_FLAGS, default=None):
        raise InputError(f"{flag} is not a setting here; give --{flag.replace('_', '-')}")
    if arguments.device and changes.setdefault("device", arguments.device) != arguments.device:
        raise InputError(
            f"--device {arguments.device} contradicts --set device={changes['device']}; keep one"
        )
    if arguments.config:
        from_file = read_mapping(arguments.config)
        with located(arguments.config):
            config = config.updated(from_file)
    return config.updated(changes)
