# Nav2 for a round robot with differential drive whose only sensor is the camera; see docs/nav2.md.
# For Humble, Jazzy, Kilted and Lyrical. The planner's and the behaviours' plugins are left at Nav2's
# defaults, because Humble spells their names differently.
# navigation.launch.py puts in the node's frames, the namespace and robot_radius.

bt_navigator:
  ros__parameters:
    global_frame: map
    robot_base_frame: base_link
    odom_topic: slam/odom  # has the speed, with or without wheel odometry
    transform_tolerance: 0.5
    # Milliseconds. Nav2's own 20 are too few on a computer that is also mapping.
    default_server_timeout: 500
    default_cancel_timeout: 500
    wait_for_service_timeout: 10000
    bt_loop_duration: 50

controller_server:
  ros__parameters:
    controller_frequency: 15.0
    odom_topic: slam/odom
    failure_tolerance: 2.0  # seconds: long enough for a new plan round somebody
    costmap_update_timeout: 2.0
    progress_checker:
      required_movement_radius: 0.2
      movement_time_allowance: 15.0
    goal_checker_plugins: [general_goal_checker]  # Kilted's and Lyrical's trees ask for this name
    general_goal_checker:
      plugin: nav2_controller::SimpleGoalChecker
      xy_goal_tolerance: 0.1  # below lookahead_dist, or the robot only turns on the spot
      yaw_goal_tolerance: 0.2
    controller_plugins: [FollowPath]
    FollowPath:  # turns on the spot and never reverses, so it drives where the camera looks
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.4
      lookahead_dist: 0.35  # a longer one swings wide, and stalls at the jamb of a narrow door
      allow_reversing: false
      use_rotate_to_heading: true
      rotate_to_heading_min_angle: 0.5  # half of the camera's view
      rotate_to_heading_angular_vel: 0.8
      regulated_linear_scaling_min_speed: 0.15
      min_approach_linear_velocity: 0.1
      approach_velocity_scaling_dist: 0.4
      cost_scaling_dist: 0.4
      inflation_cost_scaling_factor: 3.0
      transform_tolerance: 0.5

planner_server:
  ros__parameters:
    costmap_update_timeout: 3.0
    GridBased:
      allow_unknown: true  # it sees as it goes; unseen_layer bars what it would not see in time
      tolerance: 0.1

behavior_server:
  ros__parameters:
    global_frame: odom  # Humble's name for local_frame
    local_frame: odom
    robot_base_frame: base_link
    transform_tolerance: 0.5
    max_rotational_vel: 0.8

waypoint_follower:
  ros__parameters:
    global_frame_id: map

velocity_smoother:
  ros__parameters:
    smoothing_frequency: 15.0
    odom_topic: slam/odom
    max_velocity: [0.4, 0.0, 1.0]
    min_velocity: [-0.15, 0.0, -1.0]
    max_accel: [1.0, 0.0, 3.2]
    max_decel: [-1.5, 0.0, -3.2]
    velocity_timeout: 0.5

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel  # by way of the relay, which gives it the type that the base takes
    base_shift_correction: false  # it asks for odometry of the present, which a camera's never is
    source_timeout: 1.0
    polygons: [Approach]
    Approach:
      type: polygon
      action_type: approach
      footprint_topic: local_costmap/published_footprint
      time_before_collision: 1.2
    observation_sources: [scan]
    scan:
      type: scan
      topic: /slam/scan

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.22
      transform_tolerance: 0.5
      initial_transform_timeout: 86400.0
      rolling_window: true
      width: 3
      height: 3
      resolution: 0.05
      update_frequency: 5.0
      plugins: [static_layer, obstacle_layer, unseen_layer, inflation_layer]
      static_layer:  # what is beside and behind the robot
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /map
        map_subscribe_transient_local: true
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan:
          topic: /slam/scan
          data_type: LaserScan
          clearing: true
          inf_is_valid: true
          max_obstacle_height: 2.0
          raytrace_min_range: 0.6  # a low thing that is nearer has only sunk out of view
          expected_update_rate: 1.0  # seconds without a scan that stop the controller
      unseen_layer:  # floor that is too near to be seen on the way there
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: unseen
        unseen:
          topic: /slam/unseen
          data_type: LaserScan
          clearing: true
          inf_is_valid: true
          max_obstacle_height: 2.0
          obstacle_max_range: 3.0
          expected_update_rate: 1.0  # it is silent while the robot has no pose in the map
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.22
      transform_tolerance: 0.5
      initial_transform_timeout: 86400.0  # in a saved map, the pose may be long in coming
      resolution: 0.05
      update_frequency: 1.0
      track_unknown_space: true
      plugins: [static_layer, obstacle_layer, unseen_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /map
        map_subscribe_transient_local: true
      obstacle_layer:  # people, and whatever else is not in the map
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan:
          topic: /slam/scan
          data_type: LaserScan
          clearing: true
          inf_is_valid: true
          max_obstacle_height: 2.0
          raytrace_min_range: 0.6
      unseen_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: unseen
        unseen:
          topic: /slam/unseen
          data_type: LaserScan
          clearing: true
          inf_is_valid: true
          max_obstacle_height: 2.0
          obstacle_max_range: 3.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
