# Gazebo's rgbd_camera sensor through ros_gz_bridge, or as turtlebot4_simulator renames its topics.
/**:
  ros__parameters:
    use_sim_time: true
    rgb_topic: rgbd_camera/image, oakd/rgb/preview/image_raw
    depth_topic: rgbd_camera/depth_image, oakd/rgb/preview/depth
    camera_info_topic: rgbd_camera/camera_info, oakd/rgb/preview/camera_info
