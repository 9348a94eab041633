"""Whole processes, from start to exit."""

import sys
from pathlib import Path

from harness import Race, command, compile_source

EXAMPLE = Path(__file__).parents[1] / "examples" / "experiment.csv"


def races():
    compile_source()
    peer = "import conjugate.models"
    theirs = command(sys.executable, "-c", peer)
    importing = command(sys.executable, "-c", "from exactbayes import fit")
    yield Race("from exactbayes import fit", peer, 2, importing, theirs, tolerance=None)
    words = ["fit", str(EXAMPLE), "converted ~ Bernoulli(p)", "--by", "variant"]
    fitting = command(sys.executable, "-m", "exactbayes", *words)
    yield Race("the command on a small file", peer, 1.5, fitting, theirs, tolerance=None)
