"""Names for the array types that signatures use. Docstrings give the shapes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[Any]
"""A one-dimensional array with named fields."""
Record: TypeAlias = Any
"""One row of such an array. In a kernel, its fields read as attributes."""
