"""Finds the TF frame that a message's frame id stands for."""

from collections.abc import Container


def tf_frame(frame_id: str, frames: Container[str], mounted: Container[str]) -> str:
    """Gazebo labels a sensor's messages `model/link/sensor`, while TF has only the link, perhaps
    behind a robot's prefix. An id that is in `frames`, or names no such link, stays as it is.

    The link must be `mounted`, that is, fixed to its parent. Into any other, such as the base,
    Gazebo may have merged the sensor's own link, and TF then says nothing of where the sensor is.
    """
    if frame_id in frames:
        return frame_id
    *scopes, _ = frame_id.replace("::", "/").split("/")
    links = ("/".join(scopes[start:]) for start in range(len(scopes)) if len(scopes) > 1)
    return next((link for link in links if link in mounted), frame_id)
