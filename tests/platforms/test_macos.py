"""What can be checked for Apple Silicon without a Mac: that it compiles, links and is signed."""

import hashlib
import os
import re
import struct

import pytest
from emulation import ROOT, check, in_toolchain

pytestmark = pytest.mark.full


def check_signature(image, offset):
    """An ad-hoc signature is a directory with the hash of each page before it, and no certificate."""
    magic, _, count, kind, start = struct.unpack_from(">5I", image, offset)
    assert (magic, count, kind) == (0xFADE0CC0, 1, 0)
    directory = image[offset + start :]
    magic, _, _, flags, hashes, _, _, pages, limit, size, _, _, page_bits = struct.unpack_from(">9I4B", directory)
    assert (magic, flags & 2, limit, size) == (0xFADE0C02, 2, offset, 32)
    expected = [hashlib.sha256(image[:limit][page << page_bits :][: 1 << page_bits]).digest() for page in range(pages)]
    assert pages << page_bits >= limit
    assert directory[hashes:][: 32 * pages] == b"".join(expected)


@pytest.mark.parametrize("tier", ["neon-i8mm", "neon-dot"])  # the M2 and later, and the M1
def test_every_kernel_links_and_is_signed(arm_kernels, cross_tools, tier):
    libraries = list(arm_kernels(tier, "dylib").iterdir())
    assert len(libraries) >= 32
    for library in libraries:
        symbols = check([cross_tools / "llvm-nm", "--extern-only", library]).stdout.decode()
        assert " T _hone_kernel" in symbols, library.name
        assert " U " not in symbols, library.name
        headers = check([cross_tools / "llvm-objdump", "--macho", "--private-headers", library]).stdout.decode()
        assert re.search(r"ARM64 +ALL +0x00 +DYLIB .*NOUNDEFS", headers), library.name
        assert "/usr/lib/libSystem.B.dylib" in headers  # or dyld would refuse it
        check_signature(library.read_bytes(), int(re.search(r"LC_CODE_SIGNATURE\n.*\n +dataoff (\d+)", headers)[1]))


def test_base_compiles_against_the_systems_headers(build, cross_tools, tmp_path):
    headers = in_toolchain('use_toolchain; echo "$toolchain/include"').strip()
    compiler = [cross_tools / "zig", "c++", "-target", "aarch64-macos.13.3", "-std=c++20", "-Wall", "-Werror", "-c"]
    compiler += ["-I", ROOT / "src", "-I", ROOT / "include", "-idirafter", headers, "-DSPDLOG_FMT_EXTERNAL"]
    sources = [path for folder in ("", "posix", "macos") for path in (ROOT / "src/base" / folder).glob("*.cpp")]
    assert len(sources) > 20
    variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(build.parent / "zig")}
    for source in sources:
        check([*compiler, "-DSPDLOG_COMPILED_LIB", source, "-o", tmp_path / "object.o"], env=variables)
