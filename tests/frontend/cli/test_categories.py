"""`exactbayes fit` on labels."""

import json

import pytest

MODEL = "colour ~ Categorical(p)"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "colours.csv"
    path.write_text("colour,a,b\nred,1,2\ndark blue,0,3\nred,4,0\n")
    return path


@pytest.mark.parametrize(
    ("model", "prior", "means"),
    [
        (MODEL, "Dirichlet(red=1, `dark blue`=2, x=4)", {"dark blue": 0.3, "red": 0.3, "x": 0.4}),
        (MODEL, "p=Dirichlet([2, 5])", {"dark blue": 0.3, "red": 0.7}),
        ("(b, a) ~ Multinomial(p)", "Dirichlet(1, 9)", {"b": 0.3, "a": 0.7}),
    ],
)
def test_priors_as_text(command, table, model, prior, means):
    run = command("fit", table, model, "--prior", prior, "--format", "json")
    found = {row["parameter"]: row["mean"] for row in json.loads(run.out)}
    assert found == pytest.approx({f"p[{label}]": mean for label, mean in means.items()})


def test_control_characters_in_labels_are_escaped(command, tmp_path):
    path = tmp_path / "colours.csv"
    path.write_text("colour,g\n\x1b[31mred,1\nblue,1\nblue,2\n")
    shown = command("fit", path, MODEL, "--by", "g", "--prior", "haldane")
    refused = command("fit", path, MODEL, "--prior", "Dirichlet(blue=1, red=1)")
    assert (shown.status, refused.status) == (0, 2)
    for text in (shown.out, refused.err):
        assert "\x1b" not in text
        assert r"\x1b[31mred" in text
