"""Finding the frames of a recording in a saved map."""

from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.config import Config
from cbknn_slam_core.evaluation.image_quality import scored_indices
from cbknn_slam_core.frame import Frame, State
from cbknn_slam_core.io.read_ahead import read_ahead
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.map.viewpoints import Viewpoint, velocities
from cbknn_slam_core.runner import Watcher
from cbknn_slam_core.slam import Slam


def locate(
    map_path: Path, sequence: Sequence, indices: range, config: Config, watch: Watcher
) -> list[Viewpoint]:
    """The frames that get a pose. A map holds only its keyframes', so they are tracked again."""
    seen: dict[float, tuple[int, float, State]] = {}
    with Slam(sequence.camera, config.updated({"schedule": "lockstep"})) as slam:
        slam.load(map_path)
        slam.localization_only = True
        with closing(read_ahead(sequence, indices)) as frames:
            for index, frame in watch(zip(indices, frames, strict=True), len(indices)):
                if isinstance(frame, Frame):
                    seen[frame.stamp] = index, frame.depth_lag, slam.process(frame).state
        slam.finish()
        found, submaps = slam.trajectories()[0], slam.submaps()
    timing = submaps[-1].keyframe.shutter.timing if submaps else np.zeros(3)
    scored = [indices[n] for n in scored_indices(len(indices))]
    viewpoints = []
    for stamp, pose, velocity in zip(found.stamps, found.poses, velocities(found), strict=True):
        index, depth_lag, state = seen[stamp]
        read, shutter = partial(sequence.read, index), ShutterMotion(velocity, timing, depth_lag)
        # Half of the scored frames are kept for the `novel_` scores. An uncertain pose would harm.
        trained = index not in scored[1::2] and state == State.TRACKING
        viewpoints.append(
            Viewpoint(stamp, sequence.camera, read, pose, shutter, trained, index in scored)
        )
    return viewpoints
