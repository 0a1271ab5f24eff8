"""The worked examples print what the manual shows. `make test-examples` runs this file."""

import runpy

import pytest

from tests.manual.pages import ROOT, assert_shows, blocks

OUTPUTS = blocks(ROOT / "docs" / "examples.md", "text")


@pytest.mark.parametrize(("place", "name"), list(enumerate(["prices", "relief", "molecules"])))
def test_example(place, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert_shows(OUTPUTS[place], capsys.readouterr().out)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
