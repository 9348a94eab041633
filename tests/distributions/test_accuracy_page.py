import inspect
import re
from pathlib import Path

import exactbayes as eb

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


def test_each_table_lists_every_public_scalar_distribution():
    classes = [x for x in (getattr(eb, name) for name in eb.__all__) if inspect.isclass(x)]
    scalar = [x for x in classes if issubclass(x, eb.Distribution) and not inspect.isabstract(x)]
    expected = {x.__name__ for x in scalar} | {"Mixture", "from_density"}
    # Its numbers are the weights that it was given.
    expected.remove("Discrete")
    _, density, tail, quantile, _ = PAGE.read_text(encoding="utf-8").split("\n## ")
    for table in (density, tail, quantile):
        assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == expected
