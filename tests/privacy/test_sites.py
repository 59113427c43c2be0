import json

import dp_accounting
import numpy as np
import pytest

import vpntk_jax
from tests.claims import privacy_of
from vpntk_jax import InputError
from vpntk_jax.files import runs
from vpntk_jax.privacy.dossier import Dossier
from vpntk_jax.privacy.report import PrivacyReport
from vpntk_jax.privacy.sites import combined_claim

A, B, C = ((privacy_of(epsilon=epsilon), np.array([epsilon])) for epsilon in (1, 2, 0.5))
NOTHING = np.zeros(1)


def checked(folder, privacy, change=lambda claim: None):
    runs.write_privacy(folder, privacy)
    change(claim := json.loads((folder / "privacy.json").read_text()))
    (folder / "privacy.json").write_text(json.dumps(claim))
    return vpntk_jax.budget(run=folder)


def test_sites_compose_as_dp_accounting_says(tmp_path):
    strict = (privacy_of(delta=1e-7), NOTHING)
    privacy = combined_claim([A, B, strict])
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    for site, _ in (A, B, strict):
        accountant.compose(dp_accounting.GaussianDpEvent((2 * site.rho) ** -0.5))
    assert privacy.delta == 1e-7
    assert privacy.epsilon == pytest.approx(accountant.get_epsilon(1e-7), abs=1e-3)
    assert checked(tmp_path, privacy)["holds"]
    assert vpntk_jax.dp_event(tmp_path).noise_multiplier == (2 * privacy.rho) ** -0.5


def test_disjoint_sites_claim_what_the_costliest_does(tmp_path):
    privacy = combined_claim([A, B, C], disjoint=True)
    assert (privacy.epsilon, privacy.rho) == (2, B[0].rho)
    assert checked(tmp_path, privacy)["assumes_disjoint"]
    stricter = combined_claim([B, (privacy_of(delta=1e-9), NOTHING)], disjoint=True)
    assert stricter.epsilon > 2
    assert checked(tmp_path, stricter)["holds"]


@pytest.mark.parametrize(
    ("first", "then", "exposed"),
    [(True, True, [B]), (True, False, [B, C]), (False, True, [A, B]), (False, False, [A, B, C])],
)
def test_a_later_quarter_leaves_the_earlier_rule_in_force(tmp_path, first, then, exposed):
    stored = json.dumps(combined_claim([A, B], disjoint=first).to_json())
    earlier = PrivacyReport.from_json(json.loads(stored))
    privacy = combined_claim([(earlier, NOTHING), C], disjoint=then)
    assert privacy.rho == pytest.approx(sum(site.rho for site, _ in exposed))
    assert len(privacy.single_spends) == 3
    assert checked(tmp_path, privacy)["holds"]
    with pytest.raises(InputError, match="same spend"):
        combined_claim([(privacy, NOTHING), A], disjoint=True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (A, "same spend"),
        ((privacy_of(unit="person"), NOTHING), "same unit"),
        ((privacy_of(neighbours="replace_one"), NOTHING), "same unit"),
    ],
)
def test_what_no_one_guarantee_covers_is_refused(other, message):
    with pytest.raises(InputError, match=message):
        combined_claim([A, other])


def test_one_sites_fault_is_the_wholes():
    flawed = privacy_of(private=False, class_names_source="data")
    privacy = combined_claim([B, (flawed, NOTHING)], disjoint=True)
    assert (privacy.private, privacy.class_names_source) == (False, "data")


@pytest.mark.parametrize(
    "change",
    [
        lambda claim: claim.update(disjoint=False),
        lambda claim: claim.update(
            {key: A[0].to_json()[key] for key in ("epsilon", "rho", "mechanisms")}
        ),
        lambda claim: claim["sites"][0].update(unit="person"),
        lambda claim: claim["sites"][0].update(private=False),
        lambda claim: claim["sites"][0].update(epsilon=0.1),
        lambda claim: claim["sites"].append(claim["sites"][0]),
    ],
)
def test_a_false_combination_fails_the_independent_check(tmp_path, change):
    assert not checked(tmp_path, combined_claim([A, B], disjoint=True), change)["holds"]


def test_a_sites_words_travel_in_the_report_but_not_in_the_claim():
    named = (A[0].with_dossier(Dossier(title="Ward 7")), A[1])
    privacy = PrivacyReport.from_json(combined_claim([named, B]).to_json())
    assert privacy.sites[0].dossier.title == "Ward 7"
    assert "Ward" not in json.dumps(privacy.claim.to_json())
