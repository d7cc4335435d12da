"""Marks the symbols that a library takes from PyTorch as weak. The linker has no option for that.

Another PyTorch lacks some of them. The loader would then stop at an "undefined symbol", before Keel
could say what is wrong. Weak ones it leaves null, and plugin/compat/torch_build.h takes it
from there.
"""

import struct
import sys
from pathlib import Path

SECTION = struct.Struct("=4xI16xQQ24x")  # Of Elf64_Shdr: the type, the offset and the size.
SYMBOL = struct.Struct("=4xBxH16x")  # Of Elf64_Sym: the binding and type, and the section.
SHT_DYNSYM, SHT_GNU_VERSYM = 11, 0x6FFFFFFF
SHN_UNDEF, VER_NDX_GLOBAL, STB_GLOBAL, STB_WEAK = 0, 1, 1, 2


def weaken(image: bytearray) -> None:
    start, count = struct.unpack_from("=40xQ12xH", image)
    headers = SECTION.iter_unpack(image[start : start + count * SECTION.size])
    sections = {kind: memoryview(image)[offset : offset + size] for kind, offset, size in headers}
    symbols, versions = sections[SHT_DYNSYM], sections[SHT_GNU_VERSYM].cast("H")
    for index, (info, section) in enumerate(SYMBOL.iter_unpack(symbols)):
        # The symbols of the C and C++ libraries and of CUDA have versions, and PyTorch's have none.
        if section == SHN_UNDEF and versions[index] <= VER_NDX_GLOBAL and info >> 4 == STB_GLOBAL:
            symbols[index * SYMBOL.size + 4] = STB_WEAK << 4 | info & 0xF


if __name__ == "__main__":
    library = Path(sys.argv[1])
    contents = bytearray(library.read_bytes())
    weaken(contents)
    library.write_bytes(contents)
