"""Puts a parameter into force when it is set, or refuses it with the reason."""

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from cbknn_slam_core import Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_ros.control.settings import LIVE_SECTIONS, is_live
from cbknn_slam_ros.runtime.worker import Worker


class Tuning:
    def __init__(self, node: Node, slam: Slam, tracking: Worker) -> None:
        self._slam, self._tracking = slam, tracking
        self._config = slam.config.model_copy()
        """With every change, also those that wait for the tracking thread."""
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {each.name: each.value for each in parameters if is_live(each.name)}
        try:
            for name, value in values.items():
                if "." in name and type(value) not in (int, float):
                    raise InputError(f"{name} must be a number, not {value!r}")
                if value is None:
                    raise InputError(f"{name} cannot be unset")
            values.pop("map_path", None)  # the map store reads it when it needs it
            localising = values.pop("localization_only", None)
            if localising and self._slam.statistics().keyframes == 0:
                raise InputError("there is no map to localise in: build or load one first")
            self._config = config = self._config.updated(values)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))

        def apply() -> None:
            for section in LIVE_SECTIONS:
                setattr(self._slam.config, section, getattr(config, section))
            if localising is not None:
                self._slam.localization_only = localising

        self._tracking.request(apply)  # between two frames
        return SetParametersResult(successful=True)
