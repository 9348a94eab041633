"""The parts of a page. Every piece of text is escaped here, and nowhere else."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape

from exactbayes.display.table import TextTable, printable
from exactbayes.frontend.plots.figures import Picture

_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'"
)
_STYLE = """
html { color-scheme: light; -webkit-text-size-adjust: 100%; }
body { margin: 0; background: #fff; color: #222; font: 16px/1.5 system-ui, sans-serif; }
main { max-width: 54rem; margin: 0 auto; padding: 2rem 1rem 3rem; overflow-wrap: anywhere; }
h1 { font-size: 1.7rem; line-height: 1.25; margin: 0; }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .7rem; break-after: avoid; }
p { margin: .5rem 0; }
header p, .notes, footer { color: #595959; font-size: .9rem; }
#conclusion { margin-top: 1.4rem; padding: .9rem 1.2rem; background: #eef5fa;
  border-left: 4px solid #0072b2; break-inside: avoid; }
#conclusion h2 { margin: 0; color: #005a8c; font-size: .95rem; }
#conclusion p:first-of-type { font-size: 1.15rem; font-weight: 600; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .9rem;
  font-variant-numeric: tabular-nums; }
th, td { padding: .4rem .55rem; white-space: nowrap; border-bottom: 1px solid #e4e4e4; }
th { border-bottom: 2px solid #222; }
td[style*=left] { white-space: normal; min-width: 6em; max-width: 18em; }
tr, figure, dl div { break-inside: avoid; }
figure { margin: 1.2rem 0; text-align: center; }
img { max-width: 100%; height: auto; }
dl { margin: 0; font-size: .95rem; }
dl div { display: grid; grid-template-columns: 12rem 1fr; gap: 0 1rem; padding: .3rem 0; }
dt { font-weight: 600; }
dd { margin: 0; }
footer { margin-top: 2.5rem; padding-top: .6rem; border-top: 1px solid #e4e4e4; }
@media screen and (max-width: 36rem) {
  main { padding-top: 1.2rem; }
  h1 { font-size: 1.35rem; }
  dl div { display: block; }
  figure { margin-inline: -1rem; }
  th:first-child, td:first-child { position: sticky; left: 0; background: #fff; }
}
@media print {
  body { font-size: 10pt; }
  main { max-width: none; padding: 0; }
  .scroll { overflow: visible; }
  table { font-size: 8pt; }
  th, td { padding: .25em .4em; }
  th { white-space: normal; }
  img { max-width: 14cm; max-height: 22cm; object-fit: contain; }
}
@page { margin: 16mm; }
"""


def _text(text: str) -> str:
    return escape(printable(text))


def paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_text(sentence)}</p>" for sentence in sentences)


def table(shown: TextTable) -> str:
    """It scrolls sideways on a narrow screen, while its notes stay put."""
    grid = replace(shown, footer=()).html()
    return (
        f'<div class="scroll" role="region" aria-label="The table" tabindex="0">{grid}</div>'
        f'<div class="notes">{paragraphs(shown.footer)}</div>'
    )


def image(figure: Picture) -> str:
    """Pixels, in which no label can be markup."""
    width, height = (round(110 * inches) for inches in figure.get_size_inches())
    return (
        f'<figure><img width="{width}" height="{height}" alt="{_text(figure.description)}" '
        f'src="data:image/png;base64,{b64encode(figure.png()).decode()}"></figure>'
    )


def definitions(meanings: Mapping[str, str]) -> str:
    rows = (f"<div><dt>{_text(k)}</dt><dd>{_text(x)}</dd></div>" for k, x in meanings.items())
    return f"<dl>{''.join(rows)}</dl>" * bool(meanings)


def page(title: str, subtitle: str, conclusion: Sequence[str], sections: Mapping[str, str]) -> str:
    """`sections` maps each heading to HTML from the functions above. Empty ones are left out."""
    body = "\n".join(
        f"<section><h2>{_text(heading)}</h2>\n{html}</section>"
        for heading, html in sections.items()
        if html
    )
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title>
<style>{_STYLE}</style>
</head>
<body><main>
<header><h1>{_text(title)}</h1>{paragraphs([subtitle])}</header>
<section id="conclusion"><h2>Conclusion</h2>{paragraphs(conclusion)}</section>
{body}
<footer>Made with exactbayes. Every probability here assumes the model and the prior above.</footer>
</main></body>
</html>
"""
