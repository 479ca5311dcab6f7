"""Work on finished maps and whole recordings."""
