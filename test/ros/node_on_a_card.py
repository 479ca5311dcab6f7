"""The node on the pretended card, which SIGUSR1 breaks."""

import signal
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1]))

if __name__ == "__main__":
    from pretend_card import pretend_card

    from cbknn_slam_ros.node import main

    card = pretend_card(pytest.MonkeyPatch())
    signal.signal(signal.SIGUSR1, lambda *_: setattr(card, "works_left", 0))
    sys.exit(main())
