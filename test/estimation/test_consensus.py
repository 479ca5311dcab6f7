"""Witnesses that each measure one number, with unit noise."""

import numpy as np
import pytest
from scipy.stats import chi2, norm

from cbknn_slam_core.estimation.consensus import NoiseScale, Witnesses, agreements, chi_square
from cbknn_slam_core.estimation.kalman import Belief


def ranked(values, costs, dismissed=(), suspects=()):
    count = len(values)
    witnesses = Witnesses(
        np.ones((count, 1)),
        np.array(values, float),
        np.ones(count, int),
        np.array(costs, float),
        np.isin(np.arange(count), dismissed),
        np.isin(np.arange(count), suspects),
    )
    found = agreements(Belief(np.zeros(1), np.full((1, 1), 1e6)), witnesses)
    return sorted(found, key=lambda each: each.cost)


def test_gates_are_as_rare_at_any_degrees_of_freedom():
    assert chi_square(2.7)[1:] == pytest.approx(chi2.isf(norm.sf(2.7), np.arange(1, 7)), rel=0.02)


def test_witnesses_that_agree_give_one_explanation():
    (only,) = ranked([0.5, -0.5, 0.3], [5, 5, 5])
    assert only.members.all() and only.cost == 0 and only.mean == pytest.approx(0.1, abs=1e-3)


def test_two_outweigh_one_that_is_dearer_than_either():
    best, rival = ranked([50, 0, 0], [10, 9, 4])
    assert best.members.tolist() == [False, True, True] and best.cost == pytest.approx(10)
    assert rival.members.tolist() == [True, False, False] and rival.cost == pytest.approx(13)
    assert rival.mean == pytest.approx(50, abs=0.01)


def test_a_dismissed_witness_must_agree_closely_to_return():
    assert ranked([0, 3.5], [9, 9])[0].members.all()
    assert not ranked([0, 3.5], [9, 1], dismissed=[1])[0].members[1]
    assert ranked([0, 1], [9, 1], dismissed=[1])[0].members.all()


@pytest.mark.parametrize("rate", [10, 60])
def test_the_noise_is_learnt_at_any_rate(rate):
    scale, learnt = NoiseScale(), []
    for reading in np.random.default_rng(0).normal(0, 4, 200 * rate):
        scale.learn(reading**2 > scale.value * chi2.isf(0.1, 1), 1 / rate)
        learnt.append(scale.value)
    assert np.median(learnt) == pytest.approx(16, rel=0.2)


def test_a_suspect_is_also_left_out_when_it_agrees():
    assert len(ranked([0, 0.1], [12, 3])) == 1
    best, rival = ranked([0, 0.1], [12, 3], suspects=[1])
    assert best.members.all() and rival.members.tolist() == [True, False] and rival.cost == 3
