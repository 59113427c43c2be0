import importlib.metadata
import json

import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution

import vpntk_jax
from tests.pages import Page
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.report import Occasion, PrivacyReport, Purpose, Spend
from vpntk_jax.reports import attacker
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.synthesis import gallery
from vpntk_jax.synthesis.sampling import Sample

NAMES = ["<script>alert(1)</script>", "=1+1", '../x" onload="']


def test_a_runs_page_is_whole_and_self_contained(finished_run):
    page = Page(finished_run / "report.html")
    assert {source[:22] for source in page.sources} == {"data:image/png;base64,"}
    for text in (
        "ε = 10 ",
        "adding or removing one image",
        "labels the images",
        "not converge",
    ):
        assert text in page.text
    assert "Not recorded" not in page.text
    assert "21 PNG files" in (finished_run / "README.md").read_text("utf-8")


def test_names_stay_text_and_the_holdout_is_noised_once_from_the_budget(clusters, tmp_path):
    features, labels = clusters[0], np.array(NAMES)[np.arange(1500) % 3]
    options = {"epsilon": 4, "holdout": (features[:600], labels[:600]), "classes": [*NAMES, "few"]}
    sizes = []
    for out in ("a", "a", "b"):
        vpntk_jax.train((features[600:], labels[600:]), out=tmp_path / out, **options)
        scores = json.loads((tmp_path / out / "holdout.json").read_text())
        sizes.append(scores["noised_size"])
    assert sizes[0] == sizes[1] != sizes[2] != 600
    assert scores["accuracy"] > 0.94
    assert vpntk_jax.budget(run=tmp_path / "b")["recomputed_epsilon"] == pytest.approx(4, rel=1e-5)
    page = Page(tmp_path / "b" / "report.html")
    assert "script" not in page.tags
    for text in (*NAMES, f"{scores['accuracy']:.1%} for the classifier", "5.0%", "poorly: few"):
        assert text in page.text
    assert f"AUC {scores['auc']:.3f}" in page.text
    assert " ".join(f"{max(n, 0):,}" for n in scores["confusion_matrix"][1]) in page.text


def privacy_of(*purposes, epsilon=1, **changes):
    budget = make_budget(epsilon=epsilon)
    noise = (len(purposes) / (2 * budget.rho)) ** 0.5
    spends = [
        Spend(name="?", purpose=p, sensitivity=1, noise_stddev=noise, count=1) for p in purposes
    ]
    terms = {"private": True, "class_names_source": "given", "mechanisms": tuple(spends)}
    return PrivacyReport(**vars(budget) | terms | changes)


def page_of(folder, privacy, classes=("a", "b"), **options):
    write_report(folder, "Title", privacy=privacy, classes=classes, counts=None, **options)
    return Page(folder / "report.html")


def test_the_dossier_says_when_with_what_and_how_strong(tmp_path):
    occasion = Occasion(day="2031-02-03", ledger_total_epsilon=3, ledger_spent_epsilon=1.47)
    privacy = privacy_of(Purpose.EMBEDDING, unit="person", occasion=occasion)
    provenance = Provenance(
        backbones={"Views": BackboneIdentity(name="resnet18", input_size=64, sha256="ab" * 32)},
        generator="instance64",
        size=64,
        channels=1,
        choice="Both, since <b> says so",
    )
    text = page_of(tmp_path, privacy, provenance=provenance).text
    for fact in (
        "2031-02-03",
        f"vpntk-jax {importlib.metadata.version('vpntk-jax')}",
        "ε = 1.47 had been spent of the ledger's total of ε = 3",
        "At 1% false positives, their true-positive rate is at most 2.0%",
        "timm/resnet18.a1_in1k",
        "licensed for non-commercial research",
        "64 × 64 px, in grey",
        "Both, since <b> says so",
        "samples are not for diagnosis",
        "One person, with all of their images",
    ):
        assert fact in text
    assert "protection is weak" not in text
    assert "protection is weak" in page_of(tmp_path, privacy_of(Purpose.TRAINING, epsilon=10)).text


@pytest.mark.parametrize("generator", [None, "pool:public", "instance64"])
def test_the_generator_behind_the_priors_is_named_once(tmp_path, generator):
    provenance = Provenance(generator=generator, size=64)
    text = page_of(tmp_path, privacy_of(Purpose.STRUCTURE), provenance=provenance).text
    assert text.count("instance64") == text.count("licensed for non-commercial research") == 1
    assert "not for diagnosis" in text
    classifier = page_of(tmp_path, privacy_of(Purpose.TRAINING), provenance=Provenance(size=64))
    assert "instance64" not in classifier.text


def test_seeded_noise_claims_nothing(tmp_path):
    text = page_of(tmp_path, privacy_of(Purpose.TRAINING, private=False)).text
    assert "NOT PRIVATE" in text
    assert "ε" not in text


@pytest.mark.parametrize("epsilon", [0.1, 1, 8])
def test_the_attackers_rate_is_that_of_the_accountants_curve(epsilon):
    rho, levels = make_budget(epsilon=epsilon).rho, np.linspace(0, 5, 2000)
    curve = privacy_loss_distribution.from_gaussian_mechanism((2 * rho) ** -0.5, 1, True, 1e-3)
    bound = min(0.01 * np.exp(levels) + curve.get_delta_for_epsilon(levels))
    assert -1e-5 <= attacker.true_positive_rate(rho) - bound <= 1e-3
    best = (1 + curve.get_delta_for_epsilon(0)) / 2
    assert -1e-5 <= attacker.accuracy_at_even_odds(rho) - best <= 1e-3


def test_a_lost_or_damaged_holdout_is_said(tmp_path):
    assert "lost" not in page_of(tmp_path, privacy_of(Purpose.TRAINING)).text
    paid = privacy_of(Purpose.TRAINING, Purpose.HOLDOUT)
    assert "they are lost" in page_of(tmp_path, paid).text
    for content in ('{"accuracy": 0.', "[]", '{"model": "x"}'):
        (tmp_path / "holdout.json").write_text(content)
        assert "holdout.json is damaged" in page_of(tmp_path, paid).text


def test_a_report_that_cannot_be_written_only_warns(tmp_path, caplog):
    (tmp_path / "report.html").mkdir()
    write_report(tmp_path, "", privacy=privacy_of(Purpose.TRAINING), classes=["a"], counts=None)
    assert "report could not be written" in caplog.text


def test_samples_get_a_card_in_which_names_stay_text(tmp_path):
    classes = ["<img src=x>", "[a](b)|c", "no_finding"]
    samples = [Sample(n % 3, np.zeros((32, 32, 1), np.uint8), np.ones(3) / 3) for n in range(7)]
    gallery.write_gallery(tmp_path, classes, samples)
    options = {
        "samples": gallery.first_pictures(tmp_path, classes),
        "provenance": Provenance(generator="plain32", choice="one\n# two | *three*"),
    }
    assert "x" not in page_of(tmp_path, privacy_of(Purpose.EMBEDDING), classes, **options).sources
    card = (tmp_path / "README.md").read_text("utf-8")
    assert card.startswith("---\n")
    for text in (
        "| &lt;img src=x&gt; | 3 |\n| \\[a\\](b)\\|c | 2 |\n| no_finding | 2 |",
        "| one # two \\| \\*three\\* |",
        "non-commercial",
        "not for diagnosis",
        "ε = 1 and δ = 1e-05",
    ):
        assert text in card

    (tmp_path / "README.md").write_text("mine")
    gallery.write_gallery(tmp_path, classes, samples)
    page_of(tmp_path, privacy_of(Purpose.EMBEDDING), classes, **options)
    assert (tmp_path / "README.md").read_text() == "mine"
