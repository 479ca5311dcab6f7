"""Notes each keyframe for the grid, whether it is kept or not."""

import numpy as np

from cbknn_slam_core.backend.transfers import on_host
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.clearance import FloorUnderBase
from cbknn_slam_core.geometry.floor import subsampled
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.survey import BLIND, GLANCE_WIDTH, REACH, Glance, Survey
from cbknn_slam_core.tracking.handover import KeyframeJob


class Surveyor:
    def __init__(self, map: Map) -> None:
        self._map, self._floor = map, FloorUnderBase()
        self._order = max((survey.latest for survey in map.surveys.values()), default=0)

    def note(self, job: KeyframeJob, anchor: int, T_world_camera: np.ndarray) -> None:
        """`anchor` is a kept keyframe: the job's own, or one near it."""
        map, image = self._map, job.deskewed.image
        self._order += 1
        depth, camera = subsampled(on_host(image.depth), image.camera, GLANCE_WIDTH)
        mount = job.frame.T_base_camera if job.T_ground_camera is None else job.T_ground_camera
        floor = None
        if mount is not None and se3.distance(mount) < REACH:
            self._floor.observe(depth, camera, mount)
            if job.T_ground_camera is not None or self._floor.steady:
                floor = self._floor.plane(mount)
        T_anchor_camera = se3.inverse(map.graph.poses[anchor]) @ T_world_camera
        if anchor not in map.surveys and map.keyframes[anchor].stamp == job.deskewed.stamp:
            survey = Survey(self._order, floor)
        else:
            glance = Glance(self._order, Glance.packed(depth), camera, T_anchor_camera, floor)
            survey = map.surveys.get(anchor, Survey()).with_glance(glance)
        if mount is not None and floor is not None:
            T_anchor_odom = T_anchor_camera @ se3.inverse(job.deskewed.T_odom_camera)
            steps = [(T_anchor_odom @ T, BLIND) for T in job.passed]
            for T, order in (*steps, (T_anchor_camera, self._order)):
                survey = survey.with_step((T @ se3.inverse(mount))[:3, 3], T[:3, 3], order)
        map.surveys[anchor] = survey
