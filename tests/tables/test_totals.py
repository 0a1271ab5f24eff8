import numpy as np
import pytest

from trueridge._tables.options import ReadOptions
from trueridge._tables.reading import read_table

VALUES = np.random.default_rng(0).uniform(10, 99, (30, 2))


def rows(values, label="shop"):
    return "".join(f"{label};2024;{a:.2f};{b:.2f} €\n".replace(".", ",") for a, b in values)


def total(values, label):
    return rows([values.sum(axis=0)], label)


LAYOUTS = {
    "last": rows(VALUES) + total(VALUES, "合計"),
    "labelled": rows(VALUES) + total(VALUES, "Total"),
    "first": total(VALUES, "") + rows(VALUES),
    "middle": rows(VALUES[:20]) + total(VALUES[:20], "x") + rows(VALUES[20:]),
    "subtotals": "".join(rows(part) + total(part, "x") for part in np.split(VALUES, 6))
    + total(VALUES, "all"),
}


@pytest.mark.parametrize("max_rows", [None, 30])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_left_out_with_a_note_and_a_flag_keeps_them(save, layout, max_rows):
    path = save("name;year;a;b\n" + LAYOUTS[layout])
    table = read_table(path, max_rows=max_rows)
    assert table.column("name").cells.to_pylist() == ["shop"] * 30
    assert "--skip-footer 0" in table.notes[0]
    assert len(read_table(path, ReadOptions(skip_footer=0))) == LAYOUTS[layout].count("\n")


def test_a_sum_in_one_column_needs_a_label_of_its_own(read):
    body = "shop,a,b\n" + "".join(f"{'xy'[i % 2]},{i % 7},{i % 3}\n" for i in range(14))
    assert len(read(body + "alles,42,1\n")) == 14
    kept = read(body + "x,42,1\n")
    assert len(kept) == 15
    assert "--skip-footer 1" in kept.notes[0]


def test_a_wide_table_of_gains_and_losses_keeps_its_rows(tmp_path):
    for seed in range(5):
        np.save(tmp_path / "a.npy", np.random.default_rng(seed).standard_t(2, (400, 50)).round())
        assert len(read_table(tmp_path / "a.npy")) == 400


@pytest.mark.parametrize("kind", ["counts", "sparse", "signed", "heavy", "doubling"])
def test_data_are_not_taken_for_totals(tmp_path, kind):
    rng = np.random.default_rng(0)
    for width in [2, 3, 10] * 10:
        shape = (60, width)
        values = {
            "counts": rng.poisson(2, shape),
            "sparse": rng.integers(256, size=shape) * (rng.random(shape) < 0.1),
            "signed": rng.integers(-5, 6, shape),
            "heavy": rng.lognormal(3, 2, shape).round(),
            "doubling": 2.0 ** np.arange(60)[:, None] * np.ones(width),
        }[kind]
        np.save(tmp_path / "a.npy", values)
        assert len(read_table(tmp_path / "a.npy")) == 60
