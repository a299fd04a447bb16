#!/usr/bin/env python3
"""Compile each .cu file here to the .ptx file beside it, or check that the two agree.

It needs no GPU, only the NVRTC that requirements.txt names. That is the oldest CUDA supported,
because a driver refuses PTX that is newer than itself. A source may ask for a newer GPU than the
default with a line such as `// arch: compute_90`.
"""

import argparse
import ctypes
import re
import sys
import sysconfig
from pathlib import Path

DEFAULT_ARCH = "compute_60"


def load_nvrtc() -> ctypes.CDLL:
    folder = Path(sysconfig.get_paths()["purelib"], "nvidia", "cuda_nvrtc", "lib")
    libraries = sorted(folder.glob("libnvrtc-builtins.so.*")) + sorted(folder.glob("libnvrtc.so.*"))
    if not libraries:
        sys.exit(f"NVRTC is not installed: pip install -r {Path(__file__).parent}/requirements.txt")
    return [ctypes.CDLL(str(library)) for library in libraries][-1]


def read_output(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, name: str) -> str:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{name}")(program, text)
    return text.value.decode()


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path) -> str:
    text = source.read_text()
    arch = re.search(r"^// arch: (\w+)$", text, re.MULTILINE)
    flags = [f"--gpu-architecture={arch[1] if arch else DEFAULT_ARCH}", "--std=c++17"]
    flags.append(f"--include-path={source.parent}")
    options = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), text.encode(), source.name.encode(), 0, None, None
    )
    if nvrtc.nvrtcCompileProgram(program, len(flags), options) != 0:
        sys.exit(read_output(nvrtc, program, "ProgramLog"))
    return read_output(nvrtc, program, "PTX")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a .ptx file is out of date")
    check = parser.parse_args().check
    nvrtc = load_nvrtc()
    for source in sorted(Path(__file__).parent.glob("*.cu")):
        ptx, target = compile_to_ptx(nvrtc, source), source.with_suffix(".ptx")
        if not check:
            target.write_text(ptx)
        elif not target.exists() or target.read_text() != ptx:
            sys.exit(f"{target} does not match {source.name}: run {__file__}")


if __name__ == "__main__":
    main()
