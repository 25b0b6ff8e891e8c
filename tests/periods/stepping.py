"""`rankband`, with a wall clock that is ahead by the seconds in the file that CLOCK_FILE names."""

import os
import time
from pathlib import Path

from rankband_cli.main import main

if __name__ == "__main__":
    real, file = time.time_ns, Path(os.environ["CLOCK_FILE"])
    time.time_ns = lambda: real() + int(file.read_text() or 0) * 10**9
    main()
