"""What is shown of a tune, and that its trials count nowhere else."""

import html

import pytest
import yaml

import wattbench
from tests.tune.folders import tuned
from wattbench.analysis.terminal import summary


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("tuned"))


@pytest.mark.parametrize("all_series", [False, True])
def test_only_the_confirming_launch_is_sized_and_ranked(folder, all_series):
    results = wattbench.load(folder, all_series=all_series)
    (winner,) = results.launches.query("role == 'Winner'").itertuples()
    assert results.cells.launch.nunique() > 4
    assert set(results.selection.cells.launch) == set(results.history.cells.launch) == {winner.launch}
    assert results.targets[["name", "state", "other_series"]].to_numpy().tolist() == [["m.v", "complete", 0]]
    assert results.capacity.requests_per_s.tolist() == [pytest.approx(winner.score, rel=0.05)]
    assert (len(results.size(users=1000)), len(results.trend)) == (1, 1)
    assert results.trials.query("best").confirmed_score.tolist() == [winner.score]


def test_a_tune_that_has_not_finished_has_trials_and_no_figures(tmp_path):
    results = wattbench.load(tuned(tmp_path, 4, finished=False))
    assert (len(results.points), len(results.trials), results.trials.best.sum()) == (0, 2, 0)
    assert "not finished" in summary.render(results)
    assert "Unfinished" in results.report(tmp_path / "report.html").read_text()


def test_the_summary_and_the_report_give_the_gain_and_a_winner_to_paste(folder, tmp_path):
    results = wattbench.load(folder)
    (tune,) = results.tunes.itertuples()
    lines, page = summary.render(results).splitlines(), html.unescape(results.report(tmp_path / "r.html").read_text())
    (pasted,) = yaml.safe_load(lines[lines.index("As a variant:") + 1])
    assert pasted["maxNumSeqs"] == yaml.safe_load(tune.parameters)["maxNumSeqs"]
    assert "tune" not in pasted
    for text in (
        f"a gain of {tune.gain:.1%} ({tune.gain_low:+.1%} to {tune.gain_high:+.1%})",
        tune.variant,
        tune.command,
    ):
        assert text in " ".join(lines)
        assert text in page
    drawn = [y for line in results.figures("tunes")[0].axes[0].lines for y in line.get_ydata()]
    assert sorted(drawn) == sorted(results.launches.score.dropna())
