"""Which of a bag's topics are the camera."""

import re
from dataclasses import dataclass
from itertools import product, takewhile
from typing import Any

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.bag.storage import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag
from cbknn_slam_core.io.images.image_messages import (
    DEPTH_ENCODINGS,
    INFRARED,
    NO_VIEW,
    decode_color,
    decode_depth,
    encoding_of,
    holds_depth,
)
from cbknn_slam_core.io.images.transports import without_transport
from cbknn_slam_core.io.recording import InputOptions


@dataclass(frozen=True)
class Stream:
    topic: str
    first: Any
    """The topic's first message."""

    @property
    def frame(self) -> str:
        return self.first.header.frame_id.lstrip("/")

    @property
    def name(self) -> str:
        """The topic without its transport."""
        return without_transport(self.topic)

    @property
    def size(self) -> tuple[int, int] | None:
        """Height and width, if the first image is whole."""
        try:
            return (decode_depth if self.is_depth else decode_color)(self.first).shape[:2]
        except InputError:
            return None

    @property
    def is_depth(self) -> bool:
        return holds_depth(self.topic, encoding_of(self.first))

    @property
    def rectified(self) -> bool:
        return bool(re.search("(?<![a-z])rect", self.topic))

    @property
    def says_aligned(self) -> bool:
        return bool(re.search("aligned|registered|depth_to_", self.topic))


def choose_streams(bag: Bag, options: InputOptions) -> tuple[Stream, Stream]:
    """Colour and depth. Among one camera's topics the best is taken; between cameras, none."""
    firsts = {t: next(bag.messages(t), None) for t in bag.topics_of(IMAGE, COMPRESSED_IMAGE)}
    streams = [Stream(topic, first) for topic, first in firsts.items() if first is not None]
    colors = _candidates(bag, streams, options.color_topic, depth=False)
    depths = _candidates(bag, streams, options.depth_topic, depth=True)
    ranked = [(_rank(color, depth), color, depth) for color, depth in product(colors, depths)]
    best = max(rank for rank, _, _ in ranked)
    pairs = [(color, depth) for rank, color, depth in ranked if rank == best]
    cameras = {_camera_of(depth) for depth in depths}
    if len(pairs) > 1 or (len(cameras) > 1 and not options.color_topic):
        raise InputError(
            f"{bag.path} has several cameras; choose with --color-topic ({_listed(colors)}) "
            f"and --depth-topic ({_listed(depths)})"
        )
    return pairs[0]


def camera_info(bag: Bag, stream: Stream) -> tuple[str, Any] | None:
    """The topic and first message of the CameraInfo beside the images, or else in their frame."""
    folder = stream.name.rpartition("/")[0]
    beside = (f"{folder}/camera_info", f"{folder.removesuffix('/image')}/info/camera_info")
    firsts = [(topic, next(bag.messages(topic), None)) for topic in bag.topics_of(CAMERA_INFO)]
    infos = [(topic, info) for topic, info in firsts if info is not None]
    found = [(topic, info) for topic, info in infos if topic in beside] or [
        (topic, info) for topic, info in infos if info.header.frame_id.lstrip("/") == stream.frame
    ]
    return max(found, key=lambda each: shared_length(each[0], stream.topic), default=None)


def _candidates(bag: Bag, streams: list[Stream], wanted: str | None, depth: bool) -> list[Stream]:
    if wanted:
        found = [stream for stream in streams if stream.topic.lstrip("/") == wanted.lstrip("/")]
    else:
        found = [stream for stream in streams if stream.is_depth == depth]
        found = [stream for stream in found if not NO_VIEW.search(stream.topic)]
        found = [stream for stream in found if not INFRARED.search(stream.topic)] or found
    if not found:
        missing = f"image topic {wanted}" if wanted else "depth topic" if depth else "colour topic"
        known = "; ".join([_listed(streams), *bag.notes[:1], *bag.damage()])
        raise InputError(f"{bag.path} has no {missing}; its image topics: {known}")
    return found


def _rank(color: Stream, depth: Stream) -> tuple[int, ...]:
    """What matters most comes first."""
    encoding = encoding_of(color.first)
    return (
        shared_length(_camera_of(depth), color.topic) == len(_camera_of(depth)),
        encoding_of(depth.first) in DEPTH_ENCODINGS,
        encoding not in ("mono8", "8UC1", "mono16", "16UC1"),
        color.frame == depth.frame,
        depth.says_aligned,
        not encoding.startswith("bayer"),
        color.rectified,
        depth.rectified or not depth.name.endswith("raw"),
        color.topic == color.name,
        depth.topic == depth.name,
        depth.topic.endswith("Depth"),
        color.topic.endswith("/zstd"),  # lossless
        depth.topic.endswith("/zstd"),
        bool(re.search("(?i)infra(red_)?1|left", color.topic)),  # the one that depth is seen from
    )


def _camera_of(depth: Stream) -> str:
    """The namespace above the part of the topic that says depth."""
    return re.sub(r"(?i)(/sensor_\d+)?/[^/]*depth(?!ai|_?cam).*", "/", "/" + depth.name.lstrip("/"))


def shared_length(a: str, b: str) -> int:
    """The length of the beginning that two names have in common."""
    pairs = zip("/" + a.lstrip("/"), "/" + b.lstrip("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _listed(streams: list[Stream]) -> str:
    return ", ".join(stream.topic for stream in streams) or "none"
