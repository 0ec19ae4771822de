"""Tables that are put aside for later: in memory while they are few, then in a temporary file."""

import pickle
import shutil
import tempfile
import threading
import weakref

from docause.base.errors import LimitError
from docause.tables.table import Table

MEMORY_BYTES = 64 << 20


class Spool:
    """Its file has no name, and goes when the spool does. Any thread may use it."""

    def __init__(self) -> None:
        self._lock, self._size = threading.Lock(), 0
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, table: Table) -> int:
        """The table's place, or a LimitError once the file has half of the room that there was."""
        with self._lock:
            place = self._file.seek(self._size)
            try:
                if place > MEMORY_BYTES and place > shutil.disk_usage(tempfile.gettempdir()).free:
                    raise OSError("too little room is left")
                pickle.dump(table, self._file, protocol=5)
                self._file.flush()
            except OSError as error:
                raise LimitError(
                    f"the rows can't be put aside in a temporary file ({error.strerror or error}); "
                    "name a folder with more room in the variable TMPDIR"
                ) from None
            self._size = self._file.tell()
        return place

    def table(self, place: int) -> Table:
        """A copy of the table that was put at this place."""
        with self._lock:
            self._file.seek(place)
            found: Table = pickle.load(self._file)
        return found
