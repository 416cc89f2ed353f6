"""Reads the GPU code of an object or a library by symbol, without what only says where it lies."""

import re
import struct
from collections.abc import Iterator

# The start of a 64-bit ELF file for NVIDIA's or AMD's GPUs. Compressed ones are not seen.
_GPU_CODE = re.compile(rb"\x7fELF\x02\x01\x01.{11}[\xbe\xe0]\x00", re.DOTALL)
# How AMD's gfx9 code finds a constant: s_getpc_b64, and two additions of its distance from here.
_DISTANCE = re.compile(rb"(\x00\x1c.\xbe.\xff.\x80)....(.\xff.\x82)....", re.DOTALL)
_SYMBOLS, _FUNCTION = 2, 2

Kernels = dict[tuple[int, bytes], set[bytes]]  # by target and name; a library may have two copies


def kernels_in(content: bytes) -> Kernels:
    found: Kernels = {}
    for start in _GPU_CODE.finditer(content):
        elf = memoryview(content)[start.start() :]
        (target,) = struct.unpack_from("<48xI", elf)
        for name, code in _symbols(elf):
            found.setdefault((target, name), set()).add(code)
    return found


def differing(these: Kernels, those: Kernels) -> list[str]:
    """The names of these kernels that those lack, or have with other code."""
    return sorted({key[1].decode() for key, code in these.items() if those.get(key) != code})


def _symbols(elf: memoryview) -> Iterator[tuple[bytes, bytes]]:
    table, count = struct.unpack_from("<40xQ12xH", elf)
    sections = list(struct.iter_unpack("<4xI8xQQQI20x", elf[table : table + 64 * count]))
    for *_, offset, size, link in (section for section in sections if section[0] == _SYMBOLS):
        names = bytes(elf[sections[link][2] :][: sections[link][3]])
        for at, info, home, value, length in struct.iter_unpack("<IBxHQQ", elf[offset:][:size]):
            name = names[at : names.index(b"\0", at)]
            if length and (info & 15 == _FUNCTION or name.endswith(b".kd")):
                _, address, start, *_ = sections[home]
                code = bytes(elf[start + value - address :][:length])
                # AMD's descriptor has a kernel's registers and memory, and here its position.
                code = code[:16] + code[24:] if name.endswith(b".kd") else code
                yield name, _DISTANCE.sub(rb"\1\2", code)
