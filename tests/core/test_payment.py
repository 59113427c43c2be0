"""Whatever stops a run, a result and its ledger entry come together or not at all."""

import errno
import os
import time

import pytest

from vpntk_jax import Dataset, Dossier, InputError
from vpntk_jax.core.payment import Payment
from vpntk_jax.disk import storage
from vpntk_jax.files import runs
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import make_budget

BUDGET = make_budget(epsilon=1)


class Job:
    """A spend as the commands make it, with no mechanism inside."""

    def __init__(self, folder, data):
        self.ledger, self.path = folder / "ledger.json", folder / "out" / runs.RELEASE_FILE
        self.data, self.made = data, []
        ledgers.create(self.ledger, BUDGET)  # Room for one run only.

    def __call__(self, meanwhile=lambda: None, ledger=None, **terms):
        payment = Payment(None, ledger or self.ledger, epsilon=1, **terms)
        with payment.into(self.path, self.data):
            if payment.earlier is None:
                with payment.spending(self.data, "release") as account:
                    meanwhile()
                    self.report = account.report("given")
                header = {"privacy": self.report.to_json()}
                self.made.append(storage.encode("release", header, {"n": [len(self.made)]}))
                payment.deliver(self.made[-1])
            else:
                payment.reuse(self.report, {}, {})
            time.sleep(0.02)
            runs.write_privacy(self.path.parent, self.report)

    @property
    def entries(self):
        return ledgers.read(self.ledger).entries

    @property
    def files(self):
        return sorted(path.name for path in self.path.parent.iterdir())


@pytest.fixture
def job(tmp_path, clusters):
    return Job(tmp_path, Dataset(clusters[0][:9], clusters[1][:9], classes=["ant", "bee", "cat"]))


def killed_before_the_charge(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Payment, "_adopt_draft", lambda *_: os.close(-1))
        with pytest.raises(OSError):
            job()
    assert (job.files, job.entries) == ([storage.draft_of(job.path).name], ())


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", range(9))
def test_a_failure_at_any_write_loses_no_budget(job, monkeypatch, step, error):
    syncs, sync = iter(range(-2, 100)), os.fsync  # The first two try the ledger.

    def failing(descriptor):
        if next(syncs) == step:
            raise error
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    with pytest.raises(type(error)):
        job()
    paid = len(job.entries)
    assert paid == any("release" in name for name in job.files) == (step > 4)
    job()
    assert (len(job.entries), len(job.made)) == (1, 2 - paid)
    assert job.path.read_bytes() == job.made[-1]
    assert job.files == ["privacy.json", "release.safetensors"]


@pytest.mark.parametrize("whole", [True, False])
def test_a_draft_that_a_kill_left_unpaid_is_charged_or_dropped(job, monkeypatch, whole):
    killed_before_the_charge(job, monkeypatch)
    if not whole:
        storage.draft_of(job.path).write_bytes(job.made[0][:-1])
    job()
    assert job.path.read_bytes() == job.made[0 if whole else 1]
    assert len(job.entries) == 1


def test_a_draft_is_adopted_by_no_other_ledger_than_its_own(job, monkeypatch, tmp_path):
    killed_before_the_charge(job, monkeypatch)
    ledgers.charge(job.ledger, BUDGET, job="other", out="other", sha256="0")
    ledgers.create(tmp_path / "other.json", BUDGET)
    for ledger in ("none", tmp_path / "other.json"):
        with pytest.raises(InputError, match="has not paid for"):
            job(ledger=ledger)
    with pytest.raises(InputError, match="overspend"):
        job()
    assert job.files == []


def test_a_result_that_the_ledger_refuses_after_the_work_is_destroyed(job):
    with pytest.raises(InputError, match="overspend"):
        job(lambda: ledgers.charge(job.ledger, BUDGET, job="other", out="other", sha256="0"))
    assert job.files == []


@pytest.mark.parametrize("change", ["a value", "a label", "a row less", "persons"])
def test_a_rerun_on_other_data_is_refused(job, clusters, change):
    features, labels = clusters[0][:9].copy(), clusters[1][:9].copy()
    persons = list("aabbccdde") if change == "persons" else None
    if persons:
        job.ledger.unlink()
        ledgers.create(job.ledger, make_budget(epsilon=1, unit="person"))
    classes = job.data.classes
    job.data = Dataset(features, labels, classes=classes, persons=persons)
    job()
    job.data = Dataset(
        features[::-1], labels[::-1], classes=classes, persons=persons and persons[::-1]
    )
    job()
    features[0, 0] += change == "a value"
    labels[0] = "bee" if change == "a label" else labels[0]
    kept = slice(change == "a row less", None)
    job.data = Dataset(
        features[kept], labels[kept], classes=classes, persons=persons and list("abbbccdde")
    )
    with pytest.raises(InputError, match="made from other data"):
        job()
    assert (len(job.made), len(job.entries)) == (1, 1)


def test_the_fingerprint_lies_beside_the_ledger_for_its_owner_alone(job):
    job()
    fingerprint = job.data.examples.fingerprint.encode()
    (kept,) = (
        path
        for path in job.ledger.parent.rglob("*")
        if path.is_file() and fingerprint in path.read_bytes()
    )
    assert not kept.is_relative_to(job.path.parent)
    assert kept.stat().st_mode & 0o077 == job.ledger.stat().st_mode & 0o077 == 0


def test_an_unwritable_ledger_fails_before_the_work(job):
    (lock := job.ledger.with_name(".ledger.json.lock")).unlink(missing_ok=True)
    lock.mkdir()  # Permissions would not stop root.
    with pytest.raises(InputError, match="cannot be written"):
        job()
    assert not job.made


@pytest.mark.parametrize("name", ["report.html", "holdout.json", ".partial.classifier.safetensors"])
def test_a_folder_with_other_results_is_refused_before_the_work(job, name):
    storage.write_bytes(job.path.with_name(name), b"mine")
    with pytest.raises(InputError, match=name):
        job()
    assert not job.made
    assert job.files == [name]


def test_no_time_stamps_enclose_the_work(job):
    job()
    folder = job.path.parent
    assert len({path.stat().st_mtime_ns for path in (folder, *folder.iterdir())}) == 1
    with runs.locked(folder):
        assert (folder / ".lock").stat().st_mtime == 0
        time.sleep(0.1)
        before_writing = time.time()
        (folder / "holdout.json").touch()
    assert (folder / "holdout.json").stat().st_mtime < before_writing - 0.09
    assert ".lock" not in job.files


def test_the_day_and_the_ledgers_total_are_kept_for_the_dossier(job):
    job(dossier=Dossier(note="Study 7"))
    (entry,), occasion = job.entries, job.report.occasion
    assert entry.note == occasion.dossier.note == "Study 7"
    assert occasion.day <= entry.date
    assert (occasion.ledger_total_epsilon, occasion.ledger_spent_epsilon) == pytest.approx((1, 1))
    assert type(job.report).from_json(job.report.to_json()).occasion == occasion


def test_the_day_is_that_of_the_works_end(job, monkeypatch):
    job(lambda: monkeypatch.setattr(ledgers, "_today", lambda: "2999-01-01"))
    assert job.report.occasion.day == "2999-01-01"
