from pathlib import Path

import mpmath
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _precise_references():
    with mpmath.workdps(30):
        yield


@pytest.fixture
def public_data():
    """Published data sets, which are kept outside the repository because of their licences."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
