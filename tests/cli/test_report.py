from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

HOSTILE = "<script>alert(1)</script> $\\frac{$ 価格"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.images = {}
        self.text = ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            svg = ElementTree.fromstring(b64decode(source, validate=True))
            self.images[dict(attributes)["alt"]] = svg

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_has_every_part(run, houses, monkeypatch):
    monkeypatch.setattr("trueridge._solve.plan.Planner.direct_cost", lambda *_: float("inf"))
    houses.rename(columns={"price": HOSTILE}).to_csv("houses.csv", index=False)
    assert run("fit houses.csv -o m --report fit.html -t", HOSTILE).status == 0
    page = Page("fit.html")
    assert list(page.images) == [
        "Predicted against actual values",
        "The residuals",
        "The mean prediction along area",
        "The bound falling with the iterations",
        "The cross-validated error of each candidate",
    ]
    assert page.tags.isdisjoint({"script", "link", "a"})
    for words in (HOSTILE, "Certified.", "not a prediction interval", "3 levels"):
        assert words in page.text


def test_labels_get_a_table_and_an_approximation_no_certificate(fit, houses):
    houses.replace("large", HOSTILE).to_csv("houses.csv", index=False)
    fit("-t size --method nystrom --report fit.html")
    page = Page("fit.html")
    assert "script" not in page.tags
    for words in (HOSTILE, "Wrong", "nothing is proven", "Nothing was tuned"):
        assert words in page.text


def test_an_approximation_draws_its_tuning(run):
    assert run("fit houses.csv -t price -o m --method nystrom --report fit.html").status == 0
    assert "The cross-validated error of each candidate" in Page("fit.html").images


def test_a_target_of_zeros_can_be_drawn(run, houses):
    houses.assign(price=0).to_csv("houses.csv", index=False)
    assert run("fit houses.csv -t price -o m --report fit.html").status == 0
    assert len(Page("fit.html").images) == 3
