import hashlib
import json
import shutil

import dp_accounting
import numpy as np
import pytest

import vpntk_jax
from tests.claims import privacy_of, write_run
from tests.pages import Page
from vpntk_jax.cli.main import main
from vpntk_jax.disk import storage


@pytest.fixture(scope="module")
def spent(tmp_path_factory, clusters):
    folder = tmp_path_factory.mktemp("spent")
    vpntk_jax.budget(ledger=folder / "ledger.json", total_epsilon=2)
    for out, centre in (("one", True), ("other", False)):
        options = {"classes": ["ant", "bee", "cat"], "ledger": folder / "ledger.json"}
        vpntk_jax.train(clusters, epsilon=1, centre=centre, out=folder / out, **options)
    return folder


@pytest.fixture
def run(spent, tmp_path):
    return shutil.copytree(spent / "one", tmp_path / "run")


def edit(run, change):
    report = json.loads((run / "privacy.json").read_text())
    change(report)
    (run / "privacy.json").write_text(json.dumps(report))


def test_a_true_claim_holds_and_says_what_it_was_compared_with(run, capsys):
    assert main(["budget", f"--run={run}"]) == 0
    assert "copy inside classifier.safetensors" in capsys.readouterr().out
    (run / "classifier.safetensors").unlink()
    assert main(["budget", f"--run={run / 'privacy.json'}"]) == 0
    assert "Only its arithmetic" in capsys.readouterr().out


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report.update(unit="person"),
        lambda report: report.update(neighbours="replace_one"),
        lambda report: report.update(class_names_source="data"),
        lambda report: report.update(rho=report["rho"] * 2),
        lambda report: report.update(delta=1e-3),
        lambda report: report.update(approved=True),
        lambda report: report["mechanisms"].pop(),
        lambda report: report["mechanisms"][0].update(noise_stddev=1e6),
    ],
)
def test_any_edit_is_caught(run, change):
    edit(run, change)
    assert "differs from the copy" in vpntk_jax.budget(run=run)["fault"]
    assert main(["budget", f"--run={run}"]) == 1
    with pytest.raises(vpntk_jax.InputError, match="does not hold"):
        vpntk_jax.dp_event(run)


def test_another_runs_claim_is_caught(run, spent):
    shutil.copy(spent / "other/privacy.json", run)
    assert vpntk_jax.budget(run=run)["holds"] is False


@pytest.mark.parametrize("factor", [0.999, 0, np.nan])
@pytest.mark.parametrize("key", ["rho", "noise_stddev"])
def test_false_arithmetic_is_caught_with_nothing_beside_it(run, key, factor):
    def change(report):
        entry = report if key == "rho" else report["mechanisms"][-1]
        entry[key] *= factor

    (run / "classifier.safetensors").unlink()
    edit(run, change)
    assert main(["budget", f"--run={run}"]) == 1


def test_events_compose_in_dp_accounting(spent, tmp_path):
    def epsilon(*names):
        event = dp_accounting.ComposedDpEvent([vpntk_jax.dp_event(spent / n) for n in names])
        accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
        return accountant.compose(event).get_epsilon(1e-5)

    assert epsilon("one") == pytest.approx(1, abs=1e-3)
    both = pytest.approx(vpntk_jax.budget(ledger=spent / "ledger.json")["epsilon_spent"], abs=1e-3)
    assert epsilon("one/privacy.json", "other/classifier.safetensors") == both
    assert epsilon("ledger.json") == both
    vpntk_jax.budget(ledger=tmp_path / "new.json", total_epsilon=1)
    assert vpntk_jax.dp_event(tmp_path / "new.json") == dp_accounting.NoOpDpEvent()


@pytest.mark.parametrize("name", ["film.dcm", "more/film.png", ".partial.release.safetensors"])
def test_a_file_that_the_claim_does_not_cover_fails_it(run, capsys, name):
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_bytes(b"a real film")
    for given in (run, run / "privacy.json", run / "classifier.safetensors"):
        assert main(["budget", f"--run={given}"]) == 1
        assert name.partition("/")[0] in capsys.readouterr().err
    assert isinstance(vpntk_jax.dp_event(run), dp_accounting.GaussianDpEvent)


def test_a_claim_that_was_sent_alone_speaks_for_no_folder(run, tmp_path):
    (tmp_path / "letter.txt").write_text("Please check this.")
    checked = vpntk_jax.budget(run=shutil.copy(run / "privacy.json", tmp_path))
    assert checked["holds"]
    assert not checked["folder_checked"]


def test_another_spends_files_are_caught(tmp_path):
    weak, run = write_run(tmp_path / "weak", privacy_of(epsilon=50)), write_run(tmp_path / "run")
    assert vpntk_jax.budget(run=run)["weak_protection"] == []
    assert "epsilon = 50" in vpntk_jax.budget(run=weak)["weak_protection"][0]
    shutil.copy(run / "report.html", weak)
    assert "another guarantee" in vpntk_jax.budget(run=weak)["fault"]
    header = {"privacy": privacy_of().to_json(), "fit": {"release": "another"}}
    storage.save(run / "prompts.safetensors", "prompts", header, {})
    assert "several" in vpntk_jax.budget(run=run)["fault"]


def test_a_dossier_is_good_only_for_the_files_that_it_names(tmp_path):
    run, other = write_run(tmp_path / "run"), write_run(tmp_path / "other", size=64)
    shutil.copy(other / "report.html", run)
    assert "is for another release.safetensors" in vpntk_jax.budget(run=run)["fault"]


def test_a_ledgers_page_has_every_spend_and_no_path(spent, tmp_path):
    page = tmp_path / "spends.html"
    flags = [f"--ledger={spent / 'ledger.json'}", "--title=<b>Insects"]
    for _ in range(2):
        assert main(["budget", *flags, f"--out={page}"]) == 0
    text = Page(page).text
    for out in ("one", "other"):
        content = (spent / out / "classifier.safetensors").read_bytes()
        assert hashlib.sha256(content).hexdigest()[:16] in text
        assert f"Classifier in {out}" in text
    assert "<b>Insects" in text
    assert "Spent ε = 1.465" in text
    assert spent.name not in text
    assert page.stat().st_mode & 0o077 == 0
    for taken in (spent / "one/spends.html", shutil.copy(spent / "one/report.html", tmp_path)):
        assert main(["budget", *flags, f"--out={taken}"]) == 1


def test_no_ledger_is_made_in_a_runs_folder(run):
    with pytest.raises(vpntk_jax.InputError, match="is published"):
        vpntk_jax.budget(ledger=run / "ledger.json", total_epsilon=1)
