"""Reads text, tables, JSON, event files and dates, whichever program wrote them."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
