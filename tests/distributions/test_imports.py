import subprocess
import sys

SCRIPT = """
import sys
import exactbayes.distributions
import exactbayes as eb

eb.fit("y ~ Bernoulli(p)", {"y": [1, 0]})["p"].hdi()
eb.Mixture([eb.Beta(2, 5), eb.Beta(9, 3)], [1, 1]).interval()
print([x for x in ["exactbayes.integration"] if x in sys.modules])
"""


def test_a_conjugate_fit_loads_no_integrator():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert run.stdout == "[]\n"
