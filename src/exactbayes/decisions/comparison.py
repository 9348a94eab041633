from typing import Literal

Better = Literal["higher", "lower"]


class Comparison: ...


def compare(): ...
