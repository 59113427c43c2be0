"""Made-up privacy reports and run folders, which cost no training."""

import numpy as np

from vpntk_jax.disk import storage
from vpntk_jax.files import gallery, runs
from vpntk_jax.files.sample_table import Sample
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.report import PrivacyReport, Purpose, Spend
from vpntk_jax.reports.run import write_report


def privacy_of(*purposes, epsilon=1, delta=1e-5, **changes):
    budget, purposes = make_budget(epsilon=epsilon, delta=delta), purposes or [Purpose.EMBEDDING]
    noise = (len(purposes) / (2 * budget.rho)) ** 0.5
    spends = [
        Spend(name=p.name.lower(), purpose=p, sensitivity=1, noise_stddev=noise, count=1)
        for p in purposes
    ]
    terms = {"private": True, "class_names_source": "given", "mechanisms": tuple(spends)}
    return PrivacyReport(**vars(budget) | terms | changes)


def write_run(folder, privacy=None, classes=("a", "b"), **header):
    """A folder as `synthesize` leaves it, with four black samples."""
    privacy, counts = privacy or privacy_of(), np.full(len(classes), 500.0)
    header["privacy"] = privacy.to_json()
    storage.save(folder / runs.RELEASE_FILE, "release", header, {"counts": counts})
    runs.write_privacy(folder, privacy)
    pixels, sure = np.zeros((8, 8, 1), np.uint8), np.eye(len(classes))
    labels = np.arange(4) % len(classes)
    gallery.write_gallery(folder, classes, [Sample(int(n), pixels, sure[n]) for n in labels])
    shown = {"classes": classes, "samples": gallery.first_pictures(folder, classes)}
    write_report(folder, "Synthetic data", privacy=privacy, counts=counts, **shown)
    return folder
