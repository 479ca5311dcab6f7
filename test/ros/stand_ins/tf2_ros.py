"""The part of tf2_ros that the node and its tests use, as strict as the real one."""

import bisect
import threading

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from cbknn_slam_core.geometry import se3
from cbknn_slam_ros.messages import frame_of, matrix_of, time_message, transform_message

_CACHE = 10 * 10**9
_STATIC = 0


class TransformException(Exception):
    pass


class Buffer:
    def __init__(self):
        self._edges = {}  # child: (parent, {nanoseconds: pose})
        self._lock = threading.Lock()

    def clear(self):
        with self._lock:
            self._edges = {child: e for child, e in self._edges.items() if _STATIC in e[1]}

    def set_transform_static(self, transform, authority):
        edge = frame_of(transform), {_STATIC: matrix_of(transform.transform)}
        with self._lock:
            self._edges[transform.child_frame_id.lstrip("/")] = edge

    def set_transform(self, transform, authority):
        child = transform.child_frame_id.lstrip("/")
        stamp = transform.header.stamp.sec * 10**9 + transform.header.stamp.nanosec
        with self._lock:
            poses = self._edges.get(child, (None, {}))[1] | {stamp: matrix_of(transform.transform)}
            oldest = max(poses) - _CACHE
            self._edges[child] = (
                frame_of(transform),
                {t: T for t, T in poses.items() if t >= oldest},
            )

    def lookup_transform(self, target, source, time):
        with self._lock:
            ups = [self._ancestry(frame) for frame in (target, source)]
            common = next((frame for frame in ups[0] if frame in ups[1]), None)
            if common is None:
                raise TransformException(f"{target} and {source} are not connected")
            chains = [[self._edges[f][1] for f in up[: up.index(common)]] for up in ups]
        newest = [max(poses) for chain in chains for poses in chain if _STATIC not in poses]
        stamp = time.nanoseconds or min(newest, default=0)
        T_common_target, T_common_source = (_along(chain, stamp) for chain in chains)
        T = se3.inverse(T_common_target) @ T_common_source
        return transform_message(T, time_message(stamp / 1e9), target, source)

    def _ancestry(self, frame):
        if not frame or frame.startswith("/"):
            raise TransformException(f"{frame!r} is no valid frame")
        return [frame, *(self._ancestry(self._edges[frame][0]) if frame in self._edges else [])]


def _along(chain, stamp):
    T = np.eye(4)
    for poses in chain:
        T = _interpolated(poses, stamp) @ T
    return T


def _interpolated(poses, stamp):
    if _STATIC in poses or stamp in poses:
        return poses.get(stamp, poses.get(_STATIC))
    stamps = sorted(poses)
    index = bisect.bisect(stamps, stamp)
    if index in (0, len(stamps)):
        raise TransformException("the lookup would need extrapolation")
    before, after = stamps[index - 1 : index + 1]
    step = se3.log(se3.inverse(poses[before]) @ poses[after])
    return poses[before] @ se3.exp(step * (stamp - before) / (after - before))


class TransformListener:
    def __init__(self, buffer, node):
        def into(store):
            return lambda message: [store(each, "default_authority") for each in message.transforms]

        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf", into(buffer.set_transform), 100)
        node.create_subscription(
            TFMessage, "/tf_static", into(buffer.set_transform_static), latched
        )


class TransformBroadcaster:
    def __init__(self, node):
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)

    def sendTransform(self, transform):
        self._publisher.publish(TFMessage(transforms=[transform]))
