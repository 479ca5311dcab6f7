import pytest

from cbknn_slam_ros import player


def test_a_second_rate_does_not_drop_the_first(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["player", "nowhere", "--rate", "1", "--rate", "2"])
    with pytest.raises(SystemExit, match="2"):
        player.main()
    assert "--rate: given twice, as 1.0 and 2.0" in capsys.readouterr().err
