"""The `sampling-rt` command: the package's own program, with the package's choice of NVRTC."""

import os
import signal
import sys
from pathlib import Path

from ._nvrtc import find_nvrtc


def main() -> None:
    if nvrtc := find_nvrtc():
        os.environ["SAMPLING_RT_NVRTC"] = nvrtc
    signal.signal(
        signal.SIGPIPE, signal.SIG_DFL
    )  # Python ignores it, and a program would inherit that.
    os.execv(Path(__file__).parent / "bin" / "sampling-rt", ["sampling-rt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
