from typing import Any


def without_scipy(prior: Any) -> Any:
    return prior
