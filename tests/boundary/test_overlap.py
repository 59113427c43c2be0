"""A pool is published as it is, so it may share no image with any sensitive input."""

import pytest

import vpntk_jax


@pytest.mark.parametrize("framing", ["crop", "stretch"])
@pytest.mark.parametrize("copied", [3, 147], ids=["of the data", "of the holdout"])
def test_a_pool_with_one_sensitive_image_is_refused_before_the_spend(
    stripes, write_folder, tmp_path, copied, framing
):
    images, labels = stripes[0][:, :12], stripes[1]
    data, held = [*range(5), *range(80, 85)], [*range(5, 10), *range(145, 150)]
    pool = write_folder(tmp_path / "pool", images[[20, 21, 100, copied]], ["any"] * 4)
    with pytest.raises(vpntk_jax.InputError, match="overlaps the sensitive data"):
        vpntk_jax.synthesize(
            (images[data], labels[data]),
            holdout=(images[held], labels[held]),
            generator=f"pool:{pool}",
            framing=framing,
            epsilon=1,
            classes=["across", "down"],
            ledger="none",
            out=tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()
