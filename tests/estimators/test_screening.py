"""Candidate screening in the default method."""

import numpy as np
import pytest

import narxsweep
from narxsweep.estimators.auto import validated

WIDE = {"ny": 7, "nu": 7, "degree": 3}  # 680 candidates


@pytest.mark.parametrize("kind", ["white", "ma", "spikes"])
def test_screening_preserves_model_and_score(kind, monkeypatch):
    dataset = narxsweep.load_dataset("s2", length=500, noise_kind=kind, seed=3)
    screened = narxsweep.fit(None, dataset.signals, **WIDE)
    monkeypatch.setattr(validated, "MAX_UNSCREENED_CANDIDATES", 1000)
    unscreened = narxsweep.fit(None, dataset.signals, **WIDE)
    assert {term.name for term in screened.terms} == {term.name for term in unscreened.terms} == set(dataset.true_terms)
    assert screened.score == pytest.approx(unscreened.score, rel=1e-9)
    assert ["of the 680 candidates" in " ".join(model.notes) for model in (screened, unscreened)] == [True, False]


def test_criterion_counts_screened_out_candidates(monkeypatch):
    candidate_counts = set()

    class RecordingCriterion(narxsweep.Criterion):
        def penalty(self, k, n, n_candidates):
            candidate_counts.add(n_candidates)
            return 3 * k * np.log(n)

    narxsweep.fit(None, narxsweep.load_dataset("s2", length=500).signals, criterion=RecordingCriterion(), **WIDE)
    assert candidate_counts == {680}


def test_screening_respects_include_and_n_terms():
    signals, forced_term = narxsweep.load_dataset("s2", length=500).signals, "y(t-6)*u(t-5)*u(t-7)"
    model = narxsweep.fit(None, signals, include=[forced_term], n_terms=45, **WIDE)
    assert len(model.terms) == 45
    assert forced_term in {term.name for term in model.terms}
