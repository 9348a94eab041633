"""A few nodes that stand for many weighted points, when a smooth function is summed over them.

The line is cut into cells, and each cell gets the Gauss rule of its own points, by Stieltjes's
procedure and the eigenvalues of the Jacobi matrix (Golub and Welsch, 1969). With n nodes its error
is f⁽²ⁿ⁾/(2n)! times the squared norm of the nth monic orthogonal polynomial. For a function no
rougher than a normal curve of unit width, that is at most the norm over 2ⁿ n!, which sets n.
"""

import numpy as np

from exactbayes.numerics.arrays import Floats, Indices

# A full cell of this width takes 17 nodes for 1e-10. Wider ones take more for each unit.
_CELL, _MOST_NODES = 8.0, 20
# Points that lie within this of a polynomial's zeros are as good as being those zeros.
_EXHAUSTED = 1e-12


def gauss_rules(
    owner: Indices, x: Floats, mass: Floats, tolerance: float
) -> tuple[Indices, Floats, Floats]:
    """The owner, place and mass of each node. `tolerance` is the error allowed in each cell.

    The points are in order within each owner, and have their bulk near 0.
    """
    cell = np.rint(x / _CELL)
    starts = np.flatnonzero(np.r_[True, (cell[1:] != cell[:-1]) | (owner[1:] != owner[:-1])])
    which = np.repeat(np.arange(starts.size), np.diff(starts, append=x.size))
    total = np.add.reduceat(mass, starts)
    centre = np.add.reduceat(mass * x, starts) / total
    x = x - centre[which]
    diagonal, beside = np.zeros((2, starts.size, _MOST_NODES))
    count, error = np.zeros(starts.size, np.intp), total
    # Each orthonormal polynomial at the points, times the root of their shares.
    last, current = np.zeros(x.size), np.sqrt(mass / total[which])
    for n in range(_MOST_NODES):
        following = x * current
        diagonal[:, n] = np.add.reduceat(following * current, starts)
        following -= diagonal[which, n] * current + beside[which, n - 1] * last
        square = np.add.reduceat(following * following, starts)
        error = error * square / (2 * n + 2)
        count[(count == 0) & ((error < tolerance) | (square < _EXHAUSTED))] = n + 1
        if count.all():
            break
        beside[:, n] = np.sqrt(np.maximum(square, _EXHAUSTED))
        last, current = current, following / beside[which, n]
    count[count == 0] = _MOST_NODES
    found = []
    for n in np.unique(count):
        k, steps = np.flatnonzero(count == n), np.arange(n)
        jacobi = np.zeros((k.size, n, n))
        jacobi[:, steps, steps] = diagonal[k, :n]
        jacobi[:, steps[1:], steps[:-1]] = beside[k, : n - 1]
        places, vectors = np.linalg.eigh(jacobi)
        masses = vectors[:, 0] ** 2 * total[k, None]
        found.append(
            (owner[starts[k]].repeat(n), (places + centre[k, None]).ravel(), masses.ravel())
        )
    owners, places, masses = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((places, owners))
    return owners[order], places[order], masses[order]
