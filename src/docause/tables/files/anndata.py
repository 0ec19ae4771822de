"""AnnData's `.h5ad`, by its published layout on disk: the matrix X, then the columns of `obs`."""

from typing import Any

import numpy as np

from docause.base.errors import InputError, located, optional_library
from docause.base.files import FilePath, existing_file
from docause.tables.frames import frame_cells
from docause.tables.raw import Cells, Labelled, check_size, tidied


def anndata_cells(path: FilePath) -> Cells:
    """A column for each variable of X and for each annotation of the observations."""
    file = existing_file(path)
    with located(path):
        library = optional_library("h5py", "formats", "a file of AnnData")
        try:
            with library.File(file, "r") as stored:
                columns = _columns(stored)
        except InputError:
            raise
        except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"not a whole file of AnnData 0.8 or later ({error})") from None
    return frame_cells(columns, str(path))


def _columns(stored: Any) -> dict[str, Any]:
    obs, var, matrix = stored["obs"], stored["var"], stored["X"]
    if obs.attrs["encoding-version"] == "0.1.0":
        raise InputError("is in the layout of AnnData before 0.8; save it again with a later one")
    rows, width = map(int, getattr(matrix, "shape", None) or matrix.attrs["shape"])
    annotations = list(obs.attrs["column-order"])
    check_size(None, width + len(annotations), rows)
    names = [*_column(var[var.attrs["_index"]]), *annotations]
    values = [*_dense(matrix, (rows, width)).T, *(_column(obs[name]) for name in annotations)]
    if len(columns := dict(zip(names, values, strict=True))) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"the column name {repeated!r} is repeated")
    return columns


def _dense(matrix: Any, shape: tuple[int, int]) -> np.ndarray:
    if (layout := matrix.attrs.get("encoding-type")) not in ("csr_matrix", "csc_matrix"):
        return np.asarray(matrix[()])
    from scipy import sparse

    parts = tuple(matrix[name][()] for name in ("data", "indices", "indptr"))
    packed = getattr(sparse, layout)(parts, shape=shape)
    packed.check_format()
    return np.asarray(packed.toarray(order="F"))


def _column(stored: Any) -> Any:
    layout = stored.attrs.get("encoding-type", "")
    if layout == "categorical":
        states = ["", *tidied(map(str, _column(stored["categories"])))]
        codes = np.arange(len(states))[stored["codes"][()].astype(np.intp) + 1]  # or it is damaged
        return Labelled(states, codes, declared=True)
    if layout.startswith("nullable"):
        return np.ma.array(_column(stored["values"]), mask=stored["mask"][()]).tolist()
    return stored.asstr()[()] if stored.dtype.kind in "OS" else stored[()]
