"""The stream through which every HDF5 file is read."""

import io
import struct
from collections.abc import Buffer
from os import PathLike

from bayesval.errors import InputError

HDF5_SIGNATURE = b"\x89HDF"

# The layout of a global heap collection, from the HDF5 File Format Specification, level 1E.
_HEAP_SIGNATURE = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<8xQ")  # the collection's size
_OBJECT_HEADER = struct.Struct("<H6xQ")  # an object's index and size; index 0 is the free space


def open_hdf5_stream(path: str | PathLike[str]) -> io.FileIO:
    """Open ``path`` for h5py or xarray.

    HDF5 refuses a path that the process already has open with other flags, but accepts a stream.
    """
    return _HeapCheckingStream(path)


class _HeapCheckingStream(io.FileIO):
    """Checks each global heap that HDF5 reads.

    These heaps hold the strings and have no checksum. On an object of size 0, as in a zeroed
    sector, HDF5's parser loops forever and ignores Ctrl-C.
    """

    def readinto(self, buffer: Buffer, /) -> int:
        start, byte_count = self.tell(), super().readinto(buffer)
        head = bytes(memoryview(buffer)[: _HEAP_HEADER.size])
        if byte_count >= _HEAP_HEADER.size and head.startswith(_HEAP_SIGNATURE):
            self._check_heap(start + _HEAP_HEADER.size, start + _HEAP_HEADER.unpack(head)[0])
            self.seek(start + byte_count)
        return byte_count

    def _check_heap(self, offset: int, end: int) -> None:
        while offset + _OBJECT_HEADER.size <= end:
            self.seek(offset)
            header = self.read(_OBJECT_HEADER.size).ljust(_OBJECT_HEADER.size, b"\0")
            index, size = _OBJECT_HEADER.unpack(header)
            step = _OBJECT_HEADER.size + (size + 7) // 8 * 8 if index else size
            if not 0 < step <= end - offset:
                raise InputError(f"{self.name} is damaged: invalid HDF5 heap at byte {offset:,}")
            offset += step
