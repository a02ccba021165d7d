"""The shape of a contestant, which is the library or a peer.

A contestant is a function that gives its routes for a cell by name, or none without a counterpart.
"""

from collections.abc import Callable

from torch import Tensor

from .cells import Cell

# Takes a batch of rows and the call's number, which seeds it. It returns a token for each row, or
# each row's K indices in any order, with -1 where its window is too short.
Launch = Callable[[Tensor, int], Tensor]

# Takes a cell and its rows' int32 lengths, and does what an engine would do once for many calls.
Route = Callable[[Cell, Tensor], Launch]
