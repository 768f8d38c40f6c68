import json

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.errors import InputError
from dlan_tf.evaluation.metrics import summarize_parts
from dlan_tf.metrics import METRICS
from dlan_tf.models.registry import BASELINES, COUNTING_BASELINES
from dlan_tf.runs.comparing import run_cache as cache
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.new_run import NewRun


class Trainer:
    """Stands in for training. Under seed 0 a model ranks every target as `ranks` says; under seed 1, one lower."""

    def __init__(self):
        self.calls, self.errors, self.ranks = [], {}, {}

    def fit_and_score(self, new_run, job, max_queries):
        data, name, settings, seed = new_run.data, new_run.name, new_run.settings, job.seed
        if name in self.errors:
            raise self.errors[name]
        self.calls.append((name, dict(settings), seed))
        parts = {}
        for part, rank in zip(data.held_out, self.ranks.get(name, (4, 4)), strict=True):
            rows = data.held_out[part].sample(max_queries).rows
            outcome = pd.DataFrame({"rank": np.full(len(rows), rank + seed), "top_score": 0.5})
            parts[part] = outcome.join(outcome.add_suffix("_without_time")).assign(
                user_id=data.encoded.log.user[rows].astype(str), first_visit=False, part=part
            )
        details = {"replicas": 1, "protocol": data.protocol, "settings": settings, "versions": {}, "parameters": 7}
        details |= {"uses_query_time": name == "dlan", "training_seconds": 2.0, "epochs": [{"loss": 1.0}]}
        return Run(summarize_parts(parts, 0, METRICS) | details, pd.concat(parts.values()))


@pytest.fixture
def trainer(monkeypatch):
    trainer = Trainer()
    monkeypatch.setattr(NewRun, "fit_and_score", lambda *arguments: trainer.fit_and_score(*arguments))
    monkeypatch.setattr(cache.gc, "collect", lambda: 0)
    return trainer


@pytest.fixture
def compare(small_city, tmp_path):
    return lambda models, **options: dlan_tf.compare(small_city, tmp_path, models=models, progress=False, **options)


@pytest.fixture
def city_file(small_city, tmp_path_factory):
    file = tmp_path_factory.mktemp("city") / "city.csv"
    small_city.to_csv(file, index=False)
    return str(file)


def test_real_models_are_trained_and_scored_on_the_same_queries(city_file, tmp_path, capsys):
    options = ["--models", "popularity,markov,prme", "--set", "epochs=2", "--max-queries", "100"]
    assert main(["compare", city_file, "--out", str(tmp_path), *options]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results) == ["popularity", "markov", "prme"]
    assert results["markov"]["test"]["mrr@20"] > results["popularity"]["test"]["mrr@20"]
    assert [result["uses_query_time"] for result in results.values()] == [False, False, True]
    for result in results.values():
        assert result["test_without_time"]["queries"] == result["validation"]["queries"] == 100
        for name in METRICS:
            low, high = result["intervals"]["test"][name]
            assert low <= result["test"][name] <= high
    first, *others = (pd.read_parquet(file)["user_id"].tolist() for file in (tmp_path / "cells").iterdir())
    assert others == [first, first]
    assert capsys.readouterr().out == (tmp_path / "table.md").read_text(encoding="utf-8")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_figures_are_means_over_seeds_and_a_counter_runs_once(compare, trainer):
    results = compare(["stan", "markov"], seeds=2).results
    assert results["stan"]["test"]["mrr@20"] == pytest.approx((1 / 4 + 1 / 5) / 2)
    assert [seed["test"] for seed in results["stan"]["seeds"]] == pytest.approx([1 / 4, 1 / 5])
    assert [(name, seed) for name, _, seed in trainer.calls] == [("stan", 0), ("stan", 1), ("markov", 0)]


def test_the_best_is_chosen_on_validation(compare, trainer):
    trainer.ranks = {"stan": (1, 4), "prme": (2, 2)}
    test = compare(["prme", "stan"]).results["prme"]["paired_test"]["test"]
    assert (test["against"], test["difference"], test["holm_p_value"]) == ("stan", 0.25, 0)
    assert compare(["prme", "stan"], against="prme").results["stan"]["paired_test"]["test"]["difference"] == -0.25


def test_it_carries_on_after_an_interruption(compare, trainer):
    trainer.errors = {"stan": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        compare(["prme", "stan"])
    trainer.errors = {}
    assert list(compare(["prme", "stan"]).results) == ["prme", "stan"]
    assert [name for name, *_ in trainer.calls] == ["prme", "stan"]


def test_a_cell_is_found_by_its_settings_and_a_damaged_one_is_made_anew(compare, trainer, tmp_path):
    compare(["dlan-mha", "dlan-paper:heads=1"])
    assert len(trainer.calls) == 1
    next((tmp_path / "cells").iterdir()).write_bytes(b"PAR1")
    compare(["dlan-mha"])
    compare(["dlan-mha"], settings={"epochs": 3})
    assert len(trainer.calls) == 3


def test_one_failure_loses_no_other_result(city_file, trainer, tmp_path, capsys):
    command = ["compare", city_file, "--out", str(tmp_path), "--models", "stan,prme"]
    trainer.errors = {"stan": MemoryError("out of\nmemory")}
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "stan failed" in capsys.readouterr().err
    assert list(json.loads((tmp_path / "results.json").read_text())) == ["prme"]
    assert json.loads((tmp_path / "failures.json").read_text()) == {"stan": "MemoryError: out of memory"}
    trainer.errors = {}
    assert main(command) == 0
    assert not (tmp_path / "failures.json").exists()


def test_a_model_that_diverges_has_failed(compare):
    comparison = compare(["prme"], settings={"learning_rate": 1e30, "epochs": 1})
    assert not comparison.results
    assert "learning_rate" in comparison.failures["prme"]


def test_a_sweep_and_a_setting_reach_the_models_that_have_them(compare, trainer, tmp_path):
    results = compare("dlan:revisit_features=false,markov", sweep=("heads", [1, 4]), settings={"friends": 0}).results
    assert list(results) == ["dlan:revisit_features=false:heads=1", "dlan:revisit_features=false:heads=4", "markov"]
    assert trainer.calls[1:] == [
        ("dlan", {"friends": 0, "revisit_features": "false", "heads": 4}, 0),
        ("markov", {}, 0),
    ]
    assert (tmp_path / "sweep.png").exists()
    latex = (tmp_path / "table.tex").read_text()
    assert r"revisit\_features" in latex
    assert r"95\% interval" in latex
    assert latex.isascii()


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["markov", "bert"], {}, 'unknown model "bert"'),
        (["markov", "dlan:friends"], {}, "not MODEL or MODEL:KEY=VALUE"),
        (["markov", "stan:heads=2"], {}, 'stan:heads=2: unknown setting "heads"'),
        ([], {}, "no model"),
        (None, {"sweep": ("depth", [1])}, 'unknown sweep key "depth"'),
        (None, {"sweep": ("heads", [2, 4])}, "dlan-paper:heads=4: the setting heads must be a divisor of d"),
        (None, {"sweep": ("d", [])}, "no values"),
        (["markov"], {"settings": {"heads": 2}}, 'unknown setting "heads"'),
        (["markov"], {"against": "dlan"}, 'unknown row to test against "dlan"'),
        (["markov"], {"seeds": 0}, "--seeds"),
        (["markov"], {"max_queries": -1}, "--max-queries"),
        (["markov"], {"protocol": "random"}, 'unknown protocol "random"'),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_trained_or_written(
    models, options, message, compare, trainer, tmp_path
):
    with pytest.raises(InputError, match=message):
        compare(models, **options)
    assert not trainer.calls
    assert not any(tmp_path.iterdir())


def test_a_folder_that_holds_something_else_is_refused(compare, trainer, tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="holds no comparison"):
        compare(["markov"])
    assert (tmp_path / "results.json").read_text() == "mine"


def test_results_of_another_split_are_never_mixed_in(compare, trainer, small_city, tmp_path):
    compare(["markov"])
    with pytest.raises(InputError, match="differs in its queries"):
        compare(["markov"], max_queries=10)
    with pytest.raises(InputError, match="differs in its protocol"):
        compare(["markov"], protocol="paper")
    with pytest.raises(InputError, match="differs in its data"):
        dlan_tf.compare(synthetic_city(users=15, places=80, check_ins=500), tmp_path, models=["markov"])


def test_the_study_has_every_table_and_figure_and_makes_no_run_twice(city_file, small_city, trainer, tmp_path):
    assert main(["study", city_file, "--out", str(tmp_path), "--city", "nyc"]) == 0
    # DLAN has 6 rows. The sweeps have 6 and 7 points, and one of each is the paper's own setting.
    assert len(trainer.calls) == len(COUNTING_BASELINES) + len(BASELINES) + 6 + 5 + 6
    counts, baselines, ablations = ((tmp_path / f"table{n}.md").read_text(encoding="utf-8") for n in (1, 2, 3))
    frequent = small_city.groupby("poi_id").filter(lambda rows: len(rows) >= 10)
    assert f" {len(frequent.groupby('user_id').filter(lambda rows: len(rows) >= 10)):,} |" in counts
    assert "97.34%" in counts
    assert "0.458 / 0.573 / 0.643 / 0.683 / 0.274" in next(line for line in baselines.splitlines() if "| stan" in line)
    assert "from dlan-paper" in ablations
    assert {"figure2.png", "figure3.png", "table3.tex"} <= {file.name for file in tmp_path.iterdir()}
