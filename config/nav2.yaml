# The node in the place of AMCL and the map server. See docs/nav2.md.
/**:
  ros__parameters:
    base_frame: base_link  # the child of odom; base_footprint on some robots
    planar: true
    grid.min_height: 0.08  # the highest thing that the robot drives over
    grid.max_height: 1.5  # the robot's height
