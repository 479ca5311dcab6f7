"""Whether a card may be trusted, and what happens when it fails."""
