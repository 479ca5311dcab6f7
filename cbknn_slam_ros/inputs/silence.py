"""Why no image pairs arrive, and what to do about it."""

import difflib
import time

import numpy as np
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from cbknn_slam_core.io.images.image_messages import NO_VIEW, holds_depth
from cbknn_slam_ros.inputs.camera_input import CameraInput
from cbknn_slam_ros.inputs.subscription import MatchedSubscription
from cbknn_slam_ros.runtime.clock import SAME_CLOCK

_QUIET = 2.0
_IMAGE, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_CLASSES = {_IMAGE: Image, _COMPRESSED: CompressedImage}


def causes(node: Node, camera: CameraInput) -> list[str]:
    now = time.monotonic()
    quiet = [each for each in (camera.color, camera.depth) if now - each.arrival > _QUIET]
    found = [_unheard(node, camera, each) for each in quiet if not _warming_up(each)]
    if camera.info.latest is None and not _warming_up(camera.info):
        found.append(f"no CameraInfo: {_unheard(node, camera, camera.info)}")
    stamps = [list(each) for each in camera.stamps]  # another thread is adding to them
    if not quiet and now - camera.pair_arrival > _QUIET and all(stamps):
        found.append(_unpaired(np.subtract.outer(*stamps), list(camera.offsets)))
    return found


def _warming_up(subscription: MatchedSubscription) -> bool:
    recent = time.monotonic() - subscription.unpublished_at < _QUIET
    return recent and bool(subscription.publishers())


def _unheard(node: Node, camera: CameraInput, subscription: MatchedSubscription) -> str:
    topic, publishers = subscription.topic, subscription.publishers()
    if not publishers:
        return f"nothing publishes {topic}: {_suggestion(node, camera, subscription)}"
    offered, wanted = publishers[0].topic_type, _type_name(subscription)
    if offered != wanted:
        fix = f"set {subscription.parameter}"
        if {offered, wanted} == {_IMAGE, _COMPRESSED}:
            fix = f"set {_compressed_parameter(subscription)}:={str(wanted == _IMAGE).lower()}"
        return f"{topic} carries {offered}, not {wanted}: {fix}"
    if subscription.reliable and all(
        each.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for each in publishers
    ):
        return f"{topic} is best effort, which a reliable subscriber cannot hear: set qos:=auto"
    return (
        f"{topic} has a publisher, {publishers[0].node_name}, but no message arrives: "
        "check that it is streaming, and that the network passes large messages"
    )


def _suggestion(node: Node, camera: CameraInput, subscription: MatchedSubscription) -> str:
    parameter, wanted = subscription.parameter, _type_name(subscription)
    if similar := _most_similar(node, camera, subscription, wanted):
        return f"{similar} exists; set {parameter}:={similar}"
    if wanted == _IMAGE and (similar := _most_similar(node, camera, subscription, _COMPRESSED)):
        switch = _compressed_parameter(subscription)
        return f"{similar} exists; set {parameter}:={similar} and {switch}:=true"
    return f"start the camera or the bag, with the same ROS_DOMAIN_ID, or set {parameter}"


def _most_similar(
    node: Node, camera: CameraInput, subscription: MatchedSubscription, kind: str
) -> str | None:
    wants_depth = subscription.parameter == "depth_topic"
    topics = [
        topic
        for topic, kinds in node.get_topic_names_and_types()
        if kind in kinds and not NO_VIEW.search(topic) and node.count_publishers(topic)
        if holds_depth(
            topic, camera.encodings.of(topic, _CLASSES[kind]) if kind in _CLASSES else ""
        )
        == wants_depth
    ]

    def merit(topic: str) -> tuple[bool, float]:
        clues = ("aligned", "registered", "_to_") if wants_depth else ("color", "rgb")
        likeness = difflib.SequenceMatcher(None, topic, subscription.topic).ratio()
        return any(clue in topic for clue in clues), likeness

    return max(topics, key=merit, default=None)


def _unpaired(gaps: np.ndarray, offsets: list[tuple[float, float]]) -> str:
    # Where one stream lags by more than the stamps that are kept, images that came together tell.
    lagging = gaps.min() * gaps.max() > 0
    gap = min(offsets)[1] if lagging and offsets else np.abs(gaps).min()
    if round(gap, 3) > SAME_CLOCK:
        return (
            f"clocks disagree: colour and depth are stamped {gap:.1f} s apart; "
            "make the driver stamp both from one clock"
        )
    return (
        f"colour and depth stamps are {gap * 1000:.0f} ms apart, more than sync_slop: "
        "turn on the driver's synchronisation (RealSense: enable_sync:=true), or raise sync_slop"
    )


def _type_name(subscription: MatchedSubscription) -> str:
    return f"sensor_msgs/msg/{subscription.kind.__name__}"


def _compressed_parameter(subscription: MatchedSubscription) -> str:
    return subscription.parameter.replace("_topic", "_compressed")
