"""Nav2 is started once, and only when the grid is there and every server can be heard."""

import os
from pathlib import Path

import pytest
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import OccupancyGrid
from ros_rig import LATCHED, PATIENCE
from std_srvs.srv import SetBool, Trigger


class Nav2:
    """The manager and two servers. `lose` names the services whose first answer goes astray."""

    def __init__(self, rig, lose=()):
        self.rig, self.calls, self._lose = rig, [], set(lose)
        self.active = False
        self.grids = rig.node.create_publisher(OccupancyGrid, "map", LATCHED)
        self.serve(Trigger, "manager/is_active")
        self.serve(SetBool, "manager/manage_nodes")
        self.serve(GetState, "planner/get_state")
        program = "-m", "cbknn_slam_ros.nav2.starter"
        rig.start(program, manager="manager", servers=["planner", "controller"])

    def serve(self, kind, name):
        def answer(request, response):
            self.calls.append(name)
            if kind is SetBool:
                self.active = request.data and "request" not in self._lose
                if "request" in self._lose:
                    self._lose ^= {"request", name}
            if kind is not GetState:
                response.success = self.active
            return response

        def send_unless_lost(response, header):
            if name in self._lose:
                self._lose.remove(name)
            else:
                send(response, header)

        service = self.rig.node.create_service(kind, name, answer)
        send, service.send_response = service.send_response, send_unless_lost


@pytest.fixture(autouse=True)
def nav2_msgs(ros, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "stand_ins/nav2"), os.pathsep)


def test_it_waits_for_the_grid(new_rig):
    nav2 = Nav2(rig := new_rig())
    nav2.serve(GetState, "controller/get_state")
    rig.until(lambda: f"when there is a grid on {rig.namespace}/map" in rig.log())
    assert not nav2.active
    nav2.grids.publish(OccupancyGrid())
    assert rig.process.wait(PATIENCE) == 0 and nav2.active


def test_it_waits_for_a_server_and_ends_on_ctrl_c(new_rig):
    nav2 = Nav2(rig := new_rig())
    nav2.grids.publish(OccupancyGrid())
    rig.until(lambda: "when controller/get_state is there" in rig.log())
    assert rig.stop() == 0 and not nav2.active


@pytest.mark.parametrize(
    ("lose", "requests"),
    [(["manager/is_active", "planner/get_state", "manager/manage_nodes"], 1), (["request"], 2)],
)
def test_a_lost_message_neither_hangs_it_nor_starts_nav2_twice(new_rig, lose, requests):
    nav2 = Nav2(rig := new_rig(), lose)
    nav2.serve(GetState, "controller/get_state")
    nav2.grids.publish(OccupancyGrid())
    assert rig.process.wait(PATIENCE) == 0 and nav2.active
    assert nav2.calls.count("manager/manage_nodes") == requests
