"""Whatever stops a run, a result and its ledger entry come together or not at all."""

import errno
import os
import time

import numpy as np
import pytest

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.boundary.spending import spend
from vpntk_jax.disk import storage
from vpntk_jax.files import runs
from vpntk_jax.privacy import ledger as ledgers
from vpntk_jax.privacy.budget import make_budget

BUDGET = make_budget(epsilon=1)


class Job:
    def __init__(self, folder):
        self.ledger, self.path = folder / "ledger.json", folder / "out" / runs.RELEASE_FILE
        self.made = []
        ledgers.create(self.ledger, BUDGET)  # Room for one run only.

    def make(self, accountant):
        self.report = accountant.report("given")
        self.made.append(storage.encode("release", {}, {"sums": np.array([len(self.made)])}))
        return self.made[-1]

    def __call__(self, **options):
        options = {"make": self.make, "accept_earlier": lambda _: None} | options
        with spend(self.path, BUDGET, self.ledger, **options):
            time.sleep(0.02)
            runs.write_privacy(self.path.parent, self.report)

    @property
    def entries(self):
        return ledgers.read(self.ledger).entries

    @property
    def files(self):
        return sorted(path.name for path in self.path.parent.iterdir())


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", range(7))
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
    assert paid == any("release" in name for name in job.files) == (step > 2)
    job()
    assert (len(job.entries), len(job.made)) == (1, 2 - paid)
    assert job.path.read_bytes() == job.made[-1]
    assert job.files == ["privacy.json", "release.safetensors"]


@pytest.mark.parametrize("whole", [True, False])
def test_a_draft_that_a_kill_left_unpaid_is_charged_or_dropped(job, whole):
    left = storage.encode("release", {}, {"sums": np.ones(9)})
    job.path.parent.mkdir()
    storage.draft_of(job.path).write_bytes(left if whole else left[:-1])
    with spend(job.path, BUDGET, job.ledger, make=job.make, accept_earlier=lambda _: None):
        assert job.path.read_bytes() == (left if whole else job.made[0])
    assert len(job.entries) == 1


def test_a_result_that_the_ledger_refuses_after_the_work_is_destroyed(job):
    def overtaken(accountant):
        ledgers.charge(job.ledger, BUDGET, job="other", out="other", sha256="0")
        return job.make(accountant)

    with pytest.raises(InputError, match="overspend"):
        job(make=overtaken)
    assert job.files == []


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
    job(note="Study 7")
    (entry,), occasion = job.entries, job.report.occasion
    assert entry.note == "Study 7"
    assert occasion.day <= entry.date
    assert (occasion.ledger_total_epsilon, occasion.ledger_spent_epsilon) == pytest.approx((1, 1))
    assert type(job.report).from_json(job.report.to_json()).occasion == occasion


def test_the_day_is_that_of_the_works_end(job, monkeypatch):
    def past_midnight(accountant):
        monkeypatch.setattr(ledgers, "_today", lambda: "2999-01-01")
        return job.make(accountant)

    job(make=past_midnight)
    assert job.report.occasion.day == "2999-01-01"


def test_train_adopts_what_was_paid_for(job, clusters):
    path = vpntk_jax.train(clusters, epsilon=1, ledger=job.ledger, out=job.path.parent)
    content = path.read_bytes()
    for file in path.parent.iterdir():
        file.unlink()
    storage.draft_of(path).write_bytes(content)
    vpntk_jax.train(clusters, epsilon=1, ledger=job.ledger, out=path.parent)
    assert path.read_bytes() == content
    assert len(job.entries) == 1
