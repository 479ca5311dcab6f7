"""Whether the images bear out the calibration that came with them."""
