import csv
import errno
import io
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueridge._atomic import atomic_write, check_output
from trueridge._tables.reading import from_frame, read_table
from trueridge._tables.writing import TableWriter, write_table


def printed(capsys, table, **added):
    with write_table(None) as writer:
        writer.write(table, {name: np.array(values) for name, values in added.items()})
    return list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.tsv.gz"])
def test_cells_come_back_as_they_were_and_predictions_exactly(read, tmp_path, name):
    table = read('code;Note \n007;"a, ""b""\rc"\n1,50;Zoë\n')
    values = np.array([0.1 + 0.2, -1e-300])
    with write_table(tmp_path / name) as writer:
        for i in range(2):
            writer.write(table.take(np.array([i])), {"prediction": values[i : i + 1]})
    delimiter = "\t" if "tsv" in name.lower() else ","
    back = pd.read_csv(tmp_path / name, sep=delimiter, dtype=str)
    assert back.columns.tolist() == ["code", "Note ", "prediction"]
    assert back.iloc[:, :2].to_numpy().tolist() == [["007", 'a, "b"\rc'], ["1,50", "Zoë"]]
    assert list(map(float, back["prediction"])) == values.tolist()
    assert len(read_table(tmp_path / name)) == 2


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\t=A1", "-E1", "-$E$1"]
)
def test_a_formula_is_disarmed_in_names_cells_and_labels(capsys, text):
    table = from_frame(pd.DataFrame({text: [text]}))
    safe = f"'{text}"
    assert printed(capsys, table, prediction=[text]) == [[safe, "prediction"], [safe, safe]]


def test_signed_numbers_stay_numbers(capsys):
    texts = ["-5", "+5", "-1.5e-3", "-1.234,5", "-$5", "-5%", "-10 °C", "-", "a=b"]
    rows = printed(capsys, from_frame(pd.DataFrame({"x": texts})), prediction=[-2.5] * len(texts))
    assert rows[1:] == [[text, "-2.5"] for text in texts]


def test_escape_codes_are_spelt_out_for_a_terminal_only(read):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    for file, cell in [(Terminal(), rb"\x1b[31m\x9b"), (io.BytesIO(), "\x1b[31m\x9b".encode())]:
        TableWriter(file, ",").write(read("a\n\x1b[31m\x9b\n"), {})
        assert file.getvalue() == b"a\n" + cell + b"\n"


def test_an_earlier_prediction_column_gives_way(capsys, read):
    rows = printed(capsys, read("x,prediction\n1,2\n"), prediction=[3], certain=[True])
    assert rows == [["x", "prediction (input)", "prediction", "certain"], ["1", "2", "3", "true"]]


def test_the_old_file_is_whole_until_the_new_one_is(save):
    path = save("old")
    path.chmod(0o640)
    mode = stat.S_IMODE(path.stat().st_mode)
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_full_disk_leaves_the_old_file_and_no_litter(save, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = save("old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space.*table\.csv"), atomic_write(path) as file:
        file.write(b"new")
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="There are no names for open files.")
def test_a_file_that_the_shell_opened_is_added_to(save):
    path = save("old\n")
    with path.open("ab") as opened, atomic_write(f"/dev/fd/{opened.fileno()}") as file:
        file.write(b"new\n")
    assert path.read_text() == "old\nnew\n"


def test_a_link_is_written_through(save, tmp_path):
    path = save("old")
    link = tmp_path / "link"
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "is a folder"), ("no/out.csv", "does not exist"), ("table.csv", "also an input")],
)
def test_a_bad_output_path_is_refused_beforehand(save, tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        check_output(tmp_path / name, inputs=[save("old")])


def test_text_is_not_written_under_the_name_of_another_format(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv or \.tsv"), write_table(tmp_path / "out.xlsx"):
        pass
