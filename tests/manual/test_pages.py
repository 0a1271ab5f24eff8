"""The manual's code runs and prints what it shows. `make docs` checks the site's links."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.manual.pages import ROOT, assert_shows, blocks
from trueridge._cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_code_runs(page, capsys):
    exec("\n".join(blocks(page, "python")), {})
    if shown := blocks(page, "text"):
        assert_shows("".join(shown), capsys.readouterr().out)


@pytest.mark.parametrize(
    ("shown", "rounded", "wrong"),
    [
        ("R² 0.98", "R² 0.97", "R² 0.935"),
        ("Inside: 90%", "Inside: 91%", "Inside: 88%"),
        ("$1,000", "$995", "$1,020"),
        ("degree 2", "degree 2", "degree 3"),
    ],
)
def test_outputs_may_differ_only_by_rounding(shown, rounded, wrong):
    assert_shows(shown, rounded)
    with pytest.raises(AssertionError):
        assert_shows(shown, wrong)


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_commands_run(page):
    rng = np.random.default_rng(0)
    for name in ("houses", "new", "sold", "data"):
        area, age = rng.uniform(40, 200, (2, 60)).round(1)
        price = 2000 * area - 500 * age + rng.normal(0, 20_000, 60)
        pd.DataFrame({"area": area, "age": age, "price": price}).to_csv(f"{name}.csv", index=False)
    lines = "".join(blocks(ROOT / page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line[:9] == "trueridge"]
    # `reproduce` takes minutes, and has a smaller test of its own.
    assert {main(words) for words in commands if words[0] != "reproduce"} == {0}


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md"])
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_every_page_is_in_the_navigation():
    """Zensical does not check this."""
    listed = re.findall(r'"([^"]+\.md)"', (ROOT / "zensical.toml").read_text(encoding="utf-8"))
    docs = ROOT / "docs"
    assert {docs / name for name in listed} == set(docs.rglob("*.md"))
