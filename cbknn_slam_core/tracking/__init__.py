"""The front end: a pose for every frame, and the choice of keyframes."""
