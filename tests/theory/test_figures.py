import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from trueridge.theory._experiments import Setting, cifar10, sphere, truncation_gaps, width_gaps
from trueridge.theory._figures import reproduce


@pytest.fixture
def records():
    return np.random.default_rng(0).integers(256, size=(30, 3073), dtype=np.uint8)


def test_the_figures_are_drawn_and_the_second_only_with_its_data(tmp_path, records, monkeypatch):
    titles = {}
    # Rendering logarithmic axes takes longer than all the experiments at this size.
    monkeypatch.setattr(
        Figure, "savefig", lambda self, path, dpi: titles.update({path.name: self.get_suptitle()})
    )
    lines = []
    written = reproduce(tmp_path / "new", report=lines.append, shrink=50)
    assert [path.name for path in written] == [f"figure-{k}.png" for k in (1, 3, 4, 5)]
    assert lines[1].startswith("Skipped figure 2")
    np.savez(tmp_path / "images.npz", X=records[:, 1:])
    assert len(reproduce(tmp_path, tmp_path / "images.npz", report=lines.append, shrink=50)) == 5
    assert "CIFAR-10" in titles["figure-2.png"]


def test_the_gaps_fall_with_the_width_and_with_delta():
    gaps = width_gaps(Setting(sphere, 40, 100, "softplus", 0.3, 3), (250, 8000)).mean(axis=0)
    assert np.all(gaps[1] < gaps[0])
    assert np.median(gaps[0] / gaps[1]) > (8000 / 250) ** 0.5 / 2
    near, far = (truncation_gaps(Setting(sphere, 40, d, "softplus", 0.3, 3)) for d in (3000, 30))
    assert np.all(near[1].mean(axis=0) / near[0] < 3 * far[1].mean(axis=0) / far[0])


def test_rows_in_the_basis_of_their_span_have_the_angles_of_the_sphere():
    X = sphere(np.random.default_rng(0), 200, 300)
    assert np.mean((X @ X.T)[np.triu_indices(200, 1)] ** 2) == pytest.approx(1 / 300, rel=0.03)


def test_every_form_of_cifar10_gives_the_same_rows(tmp_path, records):
    records.tofile(tmp_path / "all.bin")
    records[:10].tofile(tmp_path / "data_batch_1.bin")
    records[10:].tofile(tmp_path / "data_batch_2.bin")
    np.savez(tmp_path / "images.npz", X=records[:, 1:].reshape(-1, 32, 32, 3))
    first, *others = (
        cifar10(tmp_path / name, 30)(np.random.default_rng(0), 20, 50)
        for name in ("all.bin", ".", "images.npz")
    )
    assert_allclose(others, [first, first])
    assert_allclose(np.linalg.norm(first, axis=1), 1)


def test_wrong_data_are_refused_before_anything_is_drawn(tmp_path, records):
    records.tofile(tmp_path / "few.bin")
    (tmp_path / "text.bin").write_text("no images")
    np.savez(tmp_path / "other.npz", images=records)
    for name, message in [
        ("few.bin", "at least 1,250 images"),
        ("text.bin", "is not CIFAR-10"),
        (".", "is not CIFAR-10"),
        ("other.npz", "as 'X'"),
    ]:
        with pytest.raises(ValueError, match=message):
            reproduce(tmp_path / "figures", tmp_path / name)
    assert not (tmp_path / "figures").exists()
