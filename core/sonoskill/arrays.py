"""Type aliases for the arrays that pass between modules."""

import numpy as np
from numpy.typing import NDArray

type ImageArray = NDArray[np.uint8]
"""(height, width) grey, or (height, width, 3) in OpenCV's blue-green-red order."""

type FloatArray = NDArray[np.floating]
"""float32 or float64. Each function states the shape and the unit."""

type BoolArray = NDArray[np.bool]
type IndexArray = NDArray[np.integer]

type NumericArray = NDArray[np.number | np.bool]
"""Any numeric or boolean dtype, as in a statistic or a network's input."""
