import shutil

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.frontend.reports import pages
from exactbayes.frontend.reports.pages import comparison_report


def fit_report(post, level, interval):
    return pages.fit_report(post._state, level, interval)


LABELS = ["<script>document.title='x'</script>", "</svg><img src=x>", '" onload="x', "w" * 300]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def grouped(keys, k, prior="flat"):
    return eb.fit("k ~ Binomial(100, p)", {"<b>": keys, "k": k}, prior, by="<b>")


def test_the_conclusion_gives_the_interval_before_the_table():
    html = fit_report(eb.fit("k ~ Binomial(100, p)", {"k": [30]}, "flat"), 0.9, "equal-tailed")
    words = "With probability 90%, it is in the range {:.3f} to {:.3f}."
    assert html.index(words.format(*stats.beta(31, 71).interval(0.9))) < html.index("<table")
    assert "p ~ Beta(1, 1)" in html


def test_the_table_is_cut_but_the_conclusion_is_not():
    k = np.full(5000, 50)
    k[[4000, 4500]] = 90, 3
    html = fit_report(grouped(np.arange(5000), k), 0.95, "equal-tailed")
    assert html.count("<tr>") == 101
    assert "first 100 of 5,000 rows" in html
    assert "highest for 4000" in html
    assert "lowest for 4500" in html


def test_improper_groups_are_explained():
    assert "no estimate for 1 other group," in fit_report(
        grouped([1, 2], [0, 4], "1/p"), 0.9, "hdi"
    )
    html = fit_report(grouped([1, 2], [0, 0], "1/p"), 0.9, "hdi")
    assert "No group has an estimate" in html
    assert "<img" not in html


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.mark.parametrize("kind", ["fit", "comparison"])
def test_in_a_browser(browser, tmp_path, kind):
    post, path = grouped(LABELS, [40, 10, 20, 30]), tmp_path / "report.html"
    if kind == "fit":
        html = fit_report(post, 0.95, "equal-tailed")
    else:
        html = comparison_report(post.comparison(baseline=LABELS[1]))
    path.write_text(html, encoding="utf-8")
    page, requests, messages = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(path.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not messages
    assert page.title().endswith(("of p by <b>", "rate of k by <b>"))
    assert page.locator("script, svg, b, a, [onload]").count() == 0
    assert page.locator("td:first-child").all_text_contents() == sorted(LABELS)
    assert page.evaluate("[...document.images].map(x => x.naturalWidth > 0)") == [True]
    assert '" onload="x' in page.locator("img").get_attribute("alt")
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")
    explained = ", ".join(page.locator("dt").all_text_contents()).split(", ")
    assert set(page.locator("th[style*=right]").all_text_contents()) <= {*explained, ""}
    assert page.locator("h2").first.inner_text() == "Conclusion"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # The width of A4 inside the margins.
    page.set_viewport_size({"width": 672, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 672
