"""What the server and the edge nodes agree on: node ids, record names and how a model is encoded.

A model travels as one float32 `Array` in Flower's own format, the bytes of an .npy file. Writing and parsing
that file's header costs more than copying a small model, so the header of each shape is made once.
"""

import io
from functools import lru_cache

import numpy as np
from flwr.app import Array, ArrayRecord, Context, RecordDict
from numpy.lib import format as npy

from fedvec.arrays import Floats

ARRAYS = "arrays"
METRICS = "metrics"
MODEL = "model"
WEIGHT = "public-weight"
"""The FedAvg weight. It stands in for Flower's `num-examples`, which would disclose a count of records."""

RUN_ID = 1
SERVER_ID = 1
"""Flower reserves this node id for the server, and reads 0 as unset."""


class _Model(Array):
    """An `Array` that a strategy reads as a view, with no header to parse and no copy."""

    def numpy(self) -> Floats:
        return np.frombuffer(self.data, "<f4", offset=len(_header(self.shape))).reshape(self.shape)


def flower_id(node: int) -> int:
    return node + SERVER_ID + 1


def edge_node(flower_id: int) -> int:
    return flower_id - SERVER_ID - 1


def context(flower_id: int) -> Context:
    """A blank one, for that node."""
    return Context(RUN_ID, flower_id, node_config={}, state=RecordDict(), run_config={})


def encode(model: Floats) -> ArrayRecord:
    model = np.asarray(model, "<f4", order="C")
    record = ArrayRecord()
    record[MODEL] = _Model("float32", model.shape, "numpy.ndarray", _header(model.shape) + model.data)
    return record


def decode(content: RecordDict) -> Floats | None:
    """The model in a message, not to be written to, or None unless it holds just one float32 vector."""
    record = content.get(ARRAYS)
    if not isinstance(record, ArrayRecord) or list(record) != [MODEL]:
        return None
    array = record[MODEL]
    if len(array.shape) != 1:
        return None
    header = _header(array.shape)
    if not array.data.startswith(header) or len(array.data) != len(header) + 4 * array.shape[0]:
        return None
    return array.numpy()


@lru_cache(maxsize=64)
def _header(shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()
