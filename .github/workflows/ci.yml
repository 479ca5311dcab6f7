# This workflow has not yet run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  without-ros:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", targets: lint test}
          - {python: "3.10", targets: test-humble}
          - {python: "3.12", targets: test-jazzy}
          - {python: "3.12", targets: test-kilted}
    runs-on: ubuntu-24.04
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run ${{ matrix.targets }}

  ros:
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    runs-on: ubuntu-24.04
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size=1g
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/cbknn_slam_ros
      - name: Install the dependencies
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y
          make -C src/cbknn_slam_ros venv
      - name: Build with colcon, and run the installed demo
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          src/cbknn_slam_ros/.venv/bin/python -m colcon build
          source install/setup.bash
          ros2 run cbknn_slam_ros cbknn-slam demo --out /tmp/demo
      # Ubuntu's chromium is a snap, which no container can run; the other job has the browser tests.
      - name: Test
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make -C src/cbknn_slam_ros test ARGS="-m 'not browser'"
