"""What users stored with a release must open, whole, in every later one. The files are of an invented city."""

from pathlib import Path

import pandas as pd

import dlan_tf

STORED = Path(__file__).parent / "stored"


def test_a_run_of_format_1_gives_the_answers_it_gave(tmp_path):
    run, expected = dlan_tf.load_run(STORED / "run-1"), pd.read_csv(STORED / "run-1-answers.csv")
    answers = dlan_tf.recommend(run.model, STORED / "history.csv", k=8, at="2025-01-01T12:00Z")
    pd.testing.assert_frame_equal(answers[expected.columns], expected, check_dtype=False, atol=1e-5)
    assert len(run.predictions) == run.metrics["validation"]["queries"] + run.metrics["test"]["queries"] == 80
    assert dlan_tf.report(run, tmp_path / "report.html").stat().st_size > 10_000
