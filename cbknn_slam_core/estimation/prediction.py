"""From one frame to the next: where the sensors put the camera, and how its view is explained."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cbknn_slam_core.alignment.observability import Observability
from cbknn_slam_core.alignment.surfaces import SurfaceFits, Surfaces
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.consensus import USUAL, Witnesses, agreements
from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.estimation.sensors import models
from cbknn_slam_core.estimation.sensors.models import POSE, SIZE, VELOCITY, Step
from cbknn_slam_core.estimation.sensors.scenery import Scenery
from cbknn_slam_core.estimation.sensors.suite import (
    ACROSS,
    CAMERA,
    GROUND,
    GYRO,
    INERTIAL,
    ODOMETRY,
    SURFACES,
    VERTICAL,
    Sensors,
)
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3

_NO_FITS = SurfaceFits(
    np.eye(4), np.zeros((0, 6)), np.zeros(0), np.zeros(0, int), np.zeros(0, bool)
)


@dataclass(frozen=True)
class Sighting:
    """The camera's pose by the alignment of its whole image."""

    T_odom_camera: np.ndarray
    observability: Observability
    confirmed: bool

    @cached_property
    def whitening(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self.observability.row_covariance))

    def measurement(self, of: "Hypothesis") -> Measurement:
        rows = self.whitening @ self.observability.rows_beside(of.belief.covariance[POSE, POSE])
        return of.given(rows, np.zeros(len(rows)), self.T_odom_camera)


@dataclass(frozen=True)
class Hypothesis:
    """One account of the motion so far."""

    T_odom_camera: np.ndarray
    belief: Belief
    dismissed: Mapping[str, float] = field(default_factory=dict)
    """The sensors that it takes to be wrong, and the seconds for which it has done so."""
    scenery: Scenery | None = None
    cost: float = 0.0
    """Of all that it has dismissed, beyond the likeliest hypothesis."""
    T_disputed: np.ndarray = field(default_factory=lambda: np.eye(4))
    """All hypotheses share the tracker's keyframe. This moves it to where this one has it."""
    ridden: float = 0.0
    """Metres by which the accelerometer has risen while the surroundings seemed to stand still."""
    lifted: float = 0.0
    """Metres by which the camera has risen since the base left the ground."""
    slip: np.ndarray | None = None
    """As in `Forecast.slip`, when the wheels were last dismissed."""
    suspicion: float = 0.0
    """The cost that it has paid for dismissing good fits, while no surface was seen to move."""

    def given(self, rows: np.ndarray, values: np.ndarray, T_odom_camera: np.ndarray) -> Measurement:
        """As in `SurfaceFits`."""
        jacobian = np.zeros((len(rows), SIZE))
        jacobian[:, POSE] = rows
        change = se3.log(se3.inverse(self.T_odom_camera) @ T_odom_camera)
        return Measurement(jacobian, values + rows @ change, np.eye(len(rows)))


@dataclass(frozen=True)
class Explanation:
    """Of one frame: who is right, if the hypothesis of the last frame was."""

    forecast: "Forecast"
    sensors: tuple[str, ...]
    """Those that are believed. `CAMERA` stands for the sighting."""
    moved: np.ndarray
    """(N,) the surfaces that are not believed."""
    T_odom_camera: np.ndarray
    cost: float
    unusual: Mapping[str, float]
    """For learning the noise: the share of each sensor's readings that was beyond `USUAL`."""
    suspicion: float

    def scenery(self, fits: SurfaceFits, intruding: np.ndarray | bool = False) -> Scenery:
        """A mover has been seen to stop only as far as its fit could have shown it moving."""
        before, seconds = self.forecast.scenery, self.forecast.step.seconds
        if not len(fits.counts):
            return before.after(np.asarray(intruding), seconds)
        moved, checked = self.moved | intruding, fits.sharpness * (fits.counts > 0)
        return before.after(moved, seconds * np.where(before.moving & ~moved, checked, 1))

    def believes_the_same(self, other: "Explanation") -> bool:
        same_sensors = {*self.sensors, CAMERA} == {*other.sensors, CAMERA}
        return same_sensors and np.array_equal(self.moved, other.moved)


class Forecast:
    """A hypothesis of the last frame, and what the sensors have read since."""

    def __init__(self, last: Hypothesis, sensors: Sensors, step: Step, surfaces: Surfaces) -> None:
        self.last, self.step, self.surfaces, self._sensors = last, step, surfaces, sensors
        self.measurements = sensors.measurements(last.belief.mean, step)
        self.impossible = [
            name
            for name, measurement in self.measurements.items()
            if name not in INERTIAL and last.belief.distance(measurement) > limits.IMPOSSIBLE_MOTION
        ]
        # Just after the accelerometer is dismissed, a knock cannot yet be told from a lift.
        resting = [x for x in INERTIAL if last.dismissed.get(x, np.inf) < limits.KNOCK_SECONDS]
        # A lift that gathers speed or brakes has not arrived, however slow it is.
        standing = step.wheels is not None and not step.rolling
        travelling = abs(last.ridden + last.lifted) > limits.STOREY
        if (standing or travelling) and models.is_accelerating_vertically(last.belief.mean, step):
            resting += [name for name in (VERTICAL, GROUND) if name in last.dismissed]
        self.still_slipping = self._is_still_slipping()
        resting += [ODOMETRY] * self.still_slipping
        if self.still_slipping and last.slip is not None and step.acceleration is None:
            self.last = replace(last, belief=models.stuck(last.belief, step, last.slip))
        # Held at one height, the base would seem to be on the ground again.
        resting += [GROUND] * bool(ODOMETRY in last.dismissed and last.lifted > limits.ALOFT)
        self._names = [x for x in self.measurements if x not in (*self.impossible, *resting)]
        self._blocks = [self.measurements[name].whitened() for name in self._names]
        self._moved: dict[tuple[str, ...], Hypothesis] = {}
        unseen = min(self.explanations(None, _NO_FITS), key=lambda each: each.cost)
        self.expected = self.moved(unseen.sensors)
        """The likeliest hypothesis without the camera."""

    @cached_property
    def scenery(self) -> Scenery:
        if self.last.scenery is None:
            return Scenery.of(self.surfaces)
        motion = se3.inverse(self.last.T_odom_camera) @ self.expected.T_odom_camera
        return self.last.scenery.followed(self.surfaces, motion, self.step.seconds)

    @cached_property
    def _surface_costs(self) -> np.ndarray:
        """The floor under the base does not move, however little of it is in view."""
        costs, mount = self.scenery.costs(self.step.seconds), self._sensors.mount
        if mount is None:
            return costs
        return np.where(self.surfaces.on_floor(mount), limits.SURFACE_COST[2], costs)

    def slip(self, mean: np.ndarray) -> np.ndarray:
        """What the wheels read in a second beyond this state's motion."""
        wheels = self.measurements[ODOMETRY]
        return (wheels.value - wheels.jacobian @ mean) / self.step.seconds

    def moved(self, sensors: Collection[str]) -> Hypothesis:
        """The filter's propagation, by the velocity that these sensors have measured."""
        names = tuple(name for name in self._names if name in sensors)
        if names not in self._moved:
            belief = self.last.belief
            if names:
                belief = belief.given(Measurement.stacked([self.measurements[x] for x in names]))[0]
            motion, belief = models.propagated(belief, self.step)
            pose = self.last.T_odom_camera @ motion
            self._moved[names] = replace(self.last, T_odom_camera=pose, belief=belief)
        return self._moved[names]

    def explanations(self, sighting: Sighting | None, fits: SurfaceFits) -> Iterator[Explanation]:
        names = self._names + [CAMERA] * (sighting is not None)
        witnesses, last = self._witnesses(names, sighting, fits), self.last
        for agreement in agreements(last.belief, witnesses):
            members, mean = agreement.members.tolist(), agreement.mean
            sensors = tuple(name for name, kept in zip(names, members, strict=False) if kept)
            moved, cost = ~agreement.members[len(names) :], last.cost + agreement.cost
            suspicion = 0.0 if CAMERA in sensors else last.suspicion
            if sighting and sighting.confirmed and CAMERA not in sensors:
                # A mover's own fit may be too coarse to show that it goes on moving.
                moved = moved | self.scenery.moving if len(moved) else moved
                costs = witnesses.costs[len(names) :] * ((fits.counts > 0) | moved)
                paid, suspicion = self._overruling(sighting, moved, costs)
                cost += paid
            cost += self._joint_cost(sensors)
            unusual = agreement.distances > USUAL[witnesses.counts]
            shares = {x: float(y) for x, y in zip(names, unusual, strict=False)}
            if shares.get(GROUND):
                # A gait has a thousand times the variance of wheels, and must be learnt in a step.
                shares[GROUND] += math.log(agreement.distances[names.index(GROUND)] / USUAL[3])
            if len(moved) and (standing := (fits.counts > 0) & ~self.scenery.moving).any():
                shares[SURFACES] = float(unusual[len(names) :][standing].mean())
            motion = se3.exp(mean[POSE]) @ se3.exp(self.step.seconds * mean[VELOCITY])
            pose = last.T_odom_camera @ motion
            yield Explanation(self, sensors, moved, pose, cost, shares, suspicion)

    def _joint_cost(self, believed: tuple[str, ...]) -> float:
        """What dismissing the other sensors costs beyond their own costs."""
        sensors, step, cost = self._sensors, self.step, 0.0
        wrong = {*self._names} - {*believed}
        new = wrong - {*self.last.dismissed}
        if GYRO in new and ACROSS in believed:
            # Without a gyro, a tilt explains any acceleration, so that is dismissed too.
            cost += sensors.cost(ACROSS, step) * sensors.proof(GYRO, step)
        if {ODOMETRY, ACROSS} <= wrong and {ODOMETRY, ACROSS} & new:
            # Only a knock makes both wrong in the same way. The scene can with one mover.
            cost += limits.JOLT_COST * sensors.proof(ODOMETRY, step) * sensors.proof(ACROSS, step)
        return cost

    def _overruling(
        self, sighting: Sighting, moved: np.ndarray, costs: np.ndarray
    ) -> tuple[float, float]:
        """The cost of dismissing a good fit, and the new suspicion. Only a mover makes such a fit
        wrong, and a slow one takes time to show. What was paid until then is given back as far as
        the movers can account for the fit: by their own cost, or by their share of the surfaces."""
        before = self.last.suspicion
        if moved.any():
            sizes = self.surfaces.sizes
            credit = min(before, float(max(costs @ moved, before * (sizes @ moved) / sizes.sum())))
            return -credit, before - credit
        if sighting.observability.complete and self.step.rolling:
            return limits.JOLT_COST, before
        paid = limits.JOLT_COST * min(self.step.seconds / limits.BAD_FIT_SECONDS, 1)
        if costs.any():  # at worst, every surface has begun to move
            paid = min(paid, max(float(costs.sum()) - before, 0))
        return paid, before + paid

    def _is_still_slipping(self) -> bool:
        """The wheels' error is nearer to their last slip than to none, or is still changing. They
        do not grip again just because the speed is too uncertain to contradict them."""
        before, seconds = self.last.slip, self.last.dismissed.get(ODOMETRY, np.inf)
        if before is None or seconds > limits.LONGEST_MISHAP or ODOMETRY not in self.measurements:
            return False
        now = self.slip(self.last.belief.mean)
        size, change = before @ before, self._sensors.wheel_change(self.step)
        return now.shape == before.shape and bool(2 * now @ before > size or 9 * change**2 > size)

    def _witnesses(
        self, names: list[str], sighting: Sighting | None, fits: SurfaceFits
    ) -> Witnesses:
        blocks, lasting = list(self._blocks), self.step.seconds / limits.FAULT_SECONDS
        if sighting is not None:
            rows = sighting.whitening @ sighting.observability.rows
            blocks.append(self._on_state(CAMERA, rows, np.zeros(len(rows)), sighting.T_odom_camera))
        counts = np.array([len(values) for _, values in blocks] + fits.counts.tolist(), int)
        costs = np.array([self._sensors.cost(x, self.step) for x in names])
        costs *= [lasting if x in self.last.dismissed else 1 for x in names]
        dismissed = np.zeros(len(counts), bool)
        dismissed[: len(names)] = [x in self.last.dismissed and x != CAMERA for x in names]
        if len(fits.counts):
            blocks.append(self._on_state(SURFACES, fits.rows, fits.values, fits.T_odom_camera))
            costs = np.concatenate([costs, self._surface_costs])
        jacobian = np.concatenate([np.zeros((0, SIZE)), *(rows for rows, _ in blocks)])
        values = np.concatenate([np.zeros(0), *(values for _, values in blocks)])
        suspects = np.zeros(len(counts), bool)
        # A knock makes the accelerometer too noisy to contradict wheels that spin from then on.
        suspects[: len(names)] = [x == ODOMETRY and self._sensors.knocked for x in names]
        return Witnesses(jacobian, values, counts, costs, dismissed, suspects)

    def _on_state(
        self, name: str, rows: np.ndarray, values: np.ndarray, T_odom_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A measurement of this frame's pose, as one of the last pose and the velocity."""
        motion, weight = (
            se3.inverse(self.last.T_odom_camera) @ T_odom_camera,
            self._sensors.noise[name],
        )
        rows, values = rows / weight.value**0.5, values / weight.value**0.5
        jacobian = np.zeros((len(rows), SIZE))
        jacobian[:, POSE] = rows @ se3.adjoint(se3.inverse(motion))
        jacobian[:, VELOCITY] = rows * self.step.seconds
        return jacobian, values + rows @ se3.log(motion)


@dataclass(frozen=True)
class Verdict:
    """The explanations of a frame that are worth keeping, the likeliest first."""

    explanations: list[Explanation]
    sighting: Sighting | None
    fits: SurfaceFits
    intruding: np.ndarray | bool = False
    """(N,) the surfaces that stand in free space, if the likeliest pose is right."""
    skimmed: bool = False
    """The surfaces were not looked at."""

    @property
    def sighting_agrees(self) -> bool:
        return CAMERA in self.explanations[0].sensors

    @cached_property
    def believes_sighting(self) -> bool:
        """An alignment without the movers is finer than the surfaces' own, so only the other
        sensors can outvote it."""
        if self.sighting is None or self.sighting_agrees:
            return self.sighting_agrees
        best = self.explanations[0]
        moved = best.forecast.moved(best.sensors)
        seen = self.sighting.measurement(moved)
        return moved.belief.distance(seen) < USUAL[len(seen.value)]

    @cached_property
    def scenery(self) -> Scenery:
        best = self.explanations[0]
        last, seconds = best.forecast.last, best.forecast.step.seconds
        if self.skimmed and last.scenery:
            return last.scenery.aged(se3.inverse(last.T_odom_camera) @ best.T_odom_camera, seconds)
        return best.scenery(self.fits, self.intruding)


class Prediction:
    def __init__(self, frame: Frame, forecasts: list[Forecast]) -> None:
        self.frame, self._forecasts, self.step = frame, forecasts, forecasts[0].step
        self.best = forecasts[0].expected

    @property
    def dead_reckoned(self) -> bool:
        """Odometry carries the pose, even if the camera sees nothing."""
        return ODOMETRY in self._forecasts[0].measurements

    @property
    def covariance(self) -> np.ndarray:
        return self.best.belief.covariance[POSE, POSE]

    @property
    def movers(self) -> np.ndarray | None:
        """(H, W) where the last frame's movers are now."""
        before = self._forecasts[0].last.scenery
        if before is None or not before.moving.any():
            return None
        scenery = self._forecasts[0].scenery
        return scenery.surfaces.mask(scenery.moving)

    def is_jolt(self, sighting: Sighting) -> bool:
        """Neither the sensors nor the motion model let the camera get there. One plane fits any
        other, so a fit that leaves directions free must lie closer."""
        limit = limits.CONFLICT if sighting.observability.complete else limits.CONFLICT / 4
        if self.best.belief.distance(sighting.measurement(self.best)) < limit:
            return False
        coasted = self._forecasts[0].moved(())
        return coasted.belief.distance(sighting.measurement(coasted)) > limit

    def skim(self, sighting: Sighting) -> Verdict | None:
        """A verdict without the surfaces, if they were lately all still and nothing is amiss."""
        last = self._forecasts[0].last
        if len(self._forecasts) > 1 or last.dismissed or not (last.scenery and sighting.confirmed):
            return None
        if last.scenery.moving.any() or last.scenery.age + self.step.seconds > limits.SKIM_SECONDS:
            return None
        verdict = self.judge(sighting)
        return replace(verdict, skimmed=True) if verdict.explanations[0].cost == 0 else None

    def judge(self, sighting: Sighting | None, fits: SurfaceFits | None = None) -> Verdict:
        fits = fits or _NO_FITS
        found = [x for each in self._forecasts for x in each.explanations(sighting, fits)]
        found.sort(key=lambda each: each.cost)
        plausible = [each for each in found if each.cost < found[0].cost + limits.DOUBT_COST]
        return Verdict(plausible, sighting, fits)
