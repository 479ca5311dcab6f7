"""Dense and sparse registration of RGB-D images, and how far to trust the result."""
