"""Place recognition, and the verification of loops and relocalisation."""
