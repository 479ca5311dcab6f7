"""What every recording offers, whatever it is stored as."""

from typing import Protocol

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.sensors.streams import Sensors


class Sequence(Protocol):
    """RGB-D frames in time order, undistorted, with depth aligned to colour."""

    name: str
    camera: Camera
    synthetic: bool
    """Rendered, not captured: such data takes fewer CB-KNN neighbours."""
    notes: list[str]
    """What was assumed or left out, one line each, for the run's summary."""
    sensors: Sensors
    """Whole streams. Each frame that is read carries its share of them."""

    @property
    def ground_truth(self) -> Trajectory | None:
        """For scoring only."""
        ...

    def __len__(self) -> int: ...

    def read(self, index: int) -> Frame:
        """One frame; InputError if its images are bad. For one thread at a time."""
        ...
