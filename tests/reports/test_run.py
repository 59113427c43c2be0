import hashlib
import importlib.metadata
import json

import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution

import vpntk_jax
from tests.claims import privacy_of, write_run
from tests.pages import Page
from vpntk_jax.files import gallery, runs
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.dossier import Dossier, identified_by
from vpntk_jax.privacy.report import Occasion, Purpose
from vpntk_jax.privacy.sites import combined_claim
from vpntk_jax.reports import attacker
from vpntk_jax.reports.provenance import Provenance
from vpntk_jax.reports.run import write_report
from vpntk_jax.reports.verdict import Verdict

NAMES = ["<script>alert(1)</script>", "=1+1", '../x" onload="']


def test_a_runs_page_is_whole_and_self_contained(finished_run):
    page = Page(finished_run / "report.html")
    assert {source[:22] for source in page.sources} == {"data:image/png;base64,"}
    for text in (
        "ε = 10 ",
        "adding or removing one image",
        "labels the images",
    ):
        assert text in page.text
    assert "Not recorded" not in page.text
    assert "21 PNG files" in (finished_run / "README.md").read_text("utf-8")


def test_names_stay_text_and_the_holdout_is_noised_once_from_the_budget(clusters, tmp_path):
    features, labels = clusters[0], np.array(NAMES)[np.arange(1500) % 3]
    options = {"epsilon": 4, "holdout": (features[:600], labels[:600]), "classes": [*NAMES, "few"]}
    options["ledger"] = "none"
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
    claim = vpntk_jax.Classifier.load(tmp_path / "b").privacy
    share = sum(s.rho for s in claim.mechanisms if s.purpose == Purpose.HOLDOUT) / claim.rho
    assert f"{Purpose.HOLDOUT} {share:.1%}" in page.text
    for text in (*NAMES, f"{scores['accuracy']:.1%} for the classifier", "poorly: few"):
        assert text in page.text
    assert f"AUC {scores['auc']:.3f}" in page.text
    assert " ".join(f"{max(n, 0):,}" for n in scores["confusion_matrix"][1]) in page.text


def page_of(folder, privacy, classes=("a", "b"), counts=None, subject="Synthetic data", **options):
    runs.write_privacy(folder, privacy)
    write_report(folder, subject, privacy=privacy, classes=classes, counts=counts, **options)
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
    assert "weak" not in text.lower()


def test_the_operators_words_stay_text_and_the_method_comes_after_the_signatures(tmp_path):
    about = Dossier(title=NAMES[0], purpose="Teaching", operator="A & B", recipient="C", note="N°1")
    occasion = Occasion(day="2031-02-03", persons=identified_by("mrn", None), dossier=about)
    run = write_run(tmp_path, privacy := privacy_of(unit="person", occasion=occasion))
    page = page_of(run, privacy, losses=np.ones(3))
    assert "script" not in page.tags
    checksum = hashlib.sha256((run / "release.safetensors").read_bytes()).hexdigest()
    said = (*vars(about).values(), "“mrn”", checksum, "Signature", "Appendix", "The fit's loss")
    assert (places := list(map(page.text.index, said))) == sorted(places)
    assert "| Operator | A &amp; B |" in (run / "README.md").read_text("utf-8")
    assert "Teaching" not in (run / "privacy.json").read_text()


@pytest.mark.parametrize(
    ("privacy", "size", "reason"),
    [
        (privacy_of(epsilon=100), 500, "epsilon = 100"),
        (privacy_of(epsilon=5), 500, "epsilon = 5"),
        (privacy_of(delta=1e-2), 500, "--delta=0.0001"),
        (privacy_of(), 200_000, "--delta=1e-07"),
        (privacy_of(occasion=Occasion(ledger_spent_epsilon=9)), 500, "earlier runs"),
        (privacy_of(private=False), 500, "seeded"),
    ],
)
def test_weak_protection_leads_the_page_and_the_terminal(tmp_path, caplog, privacy, size, reason):
    good = Verdict("good", "Likely to be useful.")
    text = page_of(tmp_path, privacy, counts=np.full(2, size / 2), verdict=good).text
    standing = "Weak protection" if privacy.private else "NOT PRIVATE"
    assert text.startswith(standing)
    assert text.index(reason) < text.index(good.headline) < text.index("The guarantee")
    assert "publishable" not in text.lower()
    assert not privacy.private or "weak protection" in text.partition("To be signed")[2]
    assert caplog.messages[0].startswith(standing)
    assert reason in caplog.messages[0]


def test_the_card_of_a_weak_run_says_so_first(tmp_path):
    card = (write_run(tmp_path, privacy_of(epsilon=100)) / "README.md").read_text("utf-8")
    assert card.index("Weak protection") < card.index("not for diagnosis")


def test_seeded_noise_claims_nothing(tmp_path):
    text = page_of(tmp_path, privacy_of(Purpose.TRAINING, private=False)).text
    assert "ε" not in text
    assert "Signature" not in text


def test_a_file_that_came_during_the_run_is_told_of_but_not_named(tmp_path):
    assert "not this run's" not in page_of(tmp_path, privacy_of()).text
    (tmp_path / "Roe_Jane.dcm").write_bytes(b"film")
    text = page_of(tmp_path, privacy_of()).text
    assert "not this run's" in text
    assert "Roe" not in text


@pytest.mark.parametrize("generator", [None, "pool:/home/roe/public", r"C:\roe\ours", "../roe/g"])
def test_each_binding_model_is_named_once_and_by_no_path(tmp_path, generator):
    own = BackboneIdentity(name="/home/roe/our-vit", input_size=64, sha256="ab" * 32)
    provenance = Provenance(backbones={"Views": own, "Labeller": own}, generator=generator, size=64)
    text = page_of(tmp_path, privacy_of(Purpose.STRUCTURE), provenance=provenance).text
    assert text.count("our-vit") == 1
    assert "roe" not in text
    assert "non-commercial" not in text


@pytest.mark.parametrize(("disjoint", "rule"), [(True, "no person is in two"), (False, "add up")])
def test_a_combined_dossier_lists_the_sites_and_their_rule(tmp_path, disjoint, rule):
    site = privacy_of(Purpose.TRAINING, Purpose.HOLDOUT)
    parts = [(site.with_dossier(Dossier(title=f"Ward {n}")), np.array([n])) for n in range(3)]
    earlier = combined_claim(parts[:2], disjoint=not disjoint)
    privacy = combined_claim([(earlier, np.zeros(1)), parts[2]], disjoint=disjoint)
    text = page_of(tmp_path, privacy, subject="Classifier").text
    assert all(row in text for row in ("1.1 Ward 0", "1.2 Ward 1", "2 Ward 2"))
    assert rule in text[text.index("The sites") : text.index("Combined earlier")]
    assert "at every site after all, ε = 1.835." in text
    assert "no scores" not in text


@pytest.mark.parametrize("epsilon", [0.1, 1, 8])
def test_the_attackers_rate_is_that_of_the_accountants_curve(epsilon):
    rho, levels = make_budget(epsilon=epsilon).rho, np.linspace(0, 5, 2000)
    curve = privacy_loss_distribution.from_gaussian_mechanism((2 * rho) ** -0.5, 1, True, 1e-3)
    bound = min(0.01 * np.exp(levels) + curve.get_delta_for_epsilon(levels))
    assert -1e-5 <= attacker.true_positive_rate(rho) - bound <= 1e-3
    best = (1 + curve.get_delta_for_epsilon(0)) / 2
    assert -1e-5 <= attacker.accuracy_at_even_odds(rho) - best <= 1e-3


def test_a_missing_holdout_is_said(tmp_path):
    assert "no scores" not in page_of(tmp_path, privacy_of(Purpose.TRAINING)).text
    paid = privacy_of(Purpose.TRAINING, Purpose.HOLDOUT)
    assert "no scores" in page_of(tmp_path, paid).text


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
