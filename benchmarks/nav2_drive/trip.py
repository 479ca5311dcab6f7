"""One start of navigation.launch.py, and the goals that are then sent to Nav2."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import FollowWaypoints, NavigateThroughPoses, NavigateToPose
from rclpy.action import ActionClient
from rclpy.node import Node
from ros_harness import running

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.robot import base_poses
from cbknn_slam_ros.demo.base import Base
from cbknn_slam_ros.demo.robot import DemoRobot
from cbknn_slam_ros.messages import matrix_of, pose_message
from nav2_drive.observer import Observer, milliseconds
from nav2_drive.worlds import Course, Place, WithPerson, WithStereoShadows

ACTIONS = {
    "navigate_to_pose": NavigateToPose,
    "navigate_through_poses": NavigateThroughPoses,
    "follow_waypoints": FollowWaypoints,
}
ALLOWED = 25.0
"""Centimetres from the true place: the shipped goal tolerance, and 15 for the map."""
_PATIENCE = 600.0
"""Seconds by the clock, for a start or an answer."""
_GOAL_TIME = 90.0
"""Simulated seconds, for each place."""
_COMMAND_WAIT = 0.5
"""Seconds for which time stands still while Nav2 is late with a command to a moving robot."""
_PERSON_AHEAD = 1.3
_UNDER_WAY = 0.4
"""Metres into the last leg at which the person steps in."""


class Trip:
    def __init__(
        self,
        node: Node,
        course: Course,
        place: np.ndarray,
        epoch: float,
        seed: int,
        action: str,
        **robot: bool,
    ) -> None:
        self._world, self._node = WithPerson(course.world), node
        self.base = Base(WithStereoShadows(self._world), tuple(place), seed, course.robot)
        self.robot = DemoRobot(node, self.base, course.camera, epoch, **robot)
        self.observer, self._action = Observer(node), action
        self.T_map_world = se3.inverse(base_poses(in_radians(course.goals[-1])))
        self.path: list[np.ndarray] = []
        """The true x and y at each frame, in the map."""
        self.person: np.ndarray | None = None
        self.least_gap = np.inf
        self.on_step: Callable[[], None] = lambda: None
        self._client = ActionClient(node, ACTIONS[action], action)

    @contextmanager
    def launched(self, log: Path, arguments: list[str]) -> Iterator[None]:
        """With Nav2 active."""
        launch = "launch", "cbknn_slam_ros", "navigation.launch.py", "use_sim_time:=true"
        with ros2(log, *launch, *arguments) as process:
            self.until(
                lambda: process.poll() is not None or "Managed nodes are active" in log.read_text(),
                f"Nav2; see {log}",
            )
            if process.poll() is not None:
                raise SystemExit(f"the launch ended; see {log}")
            yield

    def save(self, stem: Path, goals: list[Place]) -> None:
        """What a picture of the trip needs."""
        grid = self.observer.grids[-1]
        np.savez(
            stem,
            path=self.path,
            goals=[self.in_map(np.array(goal)) for goal in goals],
            person=np.reshape([] if self.person is None else self.person, (-1, 2)),
            cells=grid.cells,
            origin=grid.origin,
            resolution=grid.resolution,
        )

    def until(self, condition: Callable[[], object], what: str) -> None:
        """The robot stands, and its time runs slowly, to leave the processor to the others."""
        deadline = time.monotonic() + _PATIENCE
        while not self.robot.wait(condition, 0.3):
            if time.monotonic() > deadline:
                raise SystemExit(f"gave up waiting for {what}")
            self._step()

    def visit(self, places: list[Place], obstructed: bool) -> dict[str, Any]:
        """One goal, which ends at the last place."""
        targets, recoveries = [in_radians(place) for place in places], [0]
        target, first_frame = targets[-1], len(self.path)
        self.until(self._client.server_is_ready, self._action)
        answer = self._client.send_goal_async(
            self._goal(targets),
            lambda message: recoveries.append(getattr(message.feedback, "number_of_recoveries", 0)),
        )
        self.until(answer.done, "Nav2 to take a goal")
        result, start, origin = answer.result().get_result_async(), self.base.time, self.base.place
        while not result.done() and self.base.time < start + _GOAL_TIME * len(places):
            if obstructed and self.person is None and self._on_last_leg(origin, targets):
                self._step_in(target)
            self._step()
            if self.base.velocity.any():
                self.robot.wait(lambda: self.robot.commanded == self.base.time, _COMMAND_WAIT)
        reached = result.done() and result.result().status == GoalStatus.STATUS_SUCCEEDED
        if not result.done():
            answer.result().cancel_goal_async()
        self.until(lambda: result.done() and not self.base.velocity.any(), "the robot to stop")
        believed = matrix_of(self.observer.poses[-1].pose.pose)[:2, 3]
        driven = self.path[first_frame - 1 :]
        return {
            "reached": reached,
            "from the true place (cm)": round(100 * _apart(self.base.place, target), 1),
            "passed the others at (cm)": [
                round(100 * min(_apart(self.in_map(other), x) for x in driven), 1)
                for other in targets[:-1]
            ],
            "pose error (cm)": round(100 * _apart(believed, self.in_map(self.base.place)), 1),
            "simulated seconds": round(float(self.base.time - start), 1),
            "recoveries": max(recoveries),
        }

    def _on_last_leg(self, origin: np.ndarray, targets: list[np.ndarray]) -> bool:
        """Any earlier, a person could stand on a place that is still to be visited."""
        if len(targets) == 1:
            return _apart(self.base.place, origin) > _UNDER_WAY
        return _apart(self.base.place, targets[-1]) < _apart(*targets[-2:]) - _UNDER_WAY

    def _goal(self, targets: list[np.ndarray]) -> Any:
        goal = ACTIONS[self._action].Goal()
        poses = [PoseStamped(pose=pose_message(self.T_map_world @ base_poses(x))) for x in targets]
        for pose in poses:
            pose.header.frame_id = "map"
        if hasattr(goal, "pose"):
            [goal.pose] = poses
        elif hasattr(goal.poses, "goals"):  # from Kilted on
            goal.poses.header.frame_id, goal.poses.goals = "map", poses
        else:
            goal.poses = poses
        return goal

    def _step(self) -> None:
        self.robot.step(patience=30 if self.observer.poses else 1)
        self.observer.sent[milliseconds(self.robot.stamp)] = time.monotonic()
        self.path.append(self.in_map(self.base.place))
        self.least_gap = min(self.least_gap, self.base.gap)
        self.on_step()

    def _step_in(self, target: np.ndarray) -> None:
        here, way = self.base.place[:2], (target - self.base.place)[:2]
        place = here + _PERSON_AHEAD * way / np.linalg.norm(way)
        self._world.step_in(place)
        self.person = self.in_map(place)

    def in_map(self, place: np.ndarray) -> np.ndarray:
        return self.T_map_world[:2, :2] @ place[:2] + self.T_map_world[:2, 3]


def ros2(log: Path, *words: str) -> AbstractContextManager[subprocess.Popen]:
    """`ros2 run` does not pass an interrupt on to its program."""
    return running(["ros2", *words], log, with_children=True)


def in_radians(place: Place) -> np.ndarray:
    return np.array([*place[:2], np.radians(place[2])])


def _apart(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a[:2] - b[:2]))
