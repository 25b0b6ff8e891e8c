"""Lets the thread that talks to the store run beside a busy loop."""

import sys

# That thread must win the GIL back after every system call. It asks for it only after waiting a whole interval in
# which the loop never let go, so at Python's 5 ms a loop of shorter turns can starve it for seconds.
SWITCH_INTERVAL_S = 0.0002


def share_promptly() -> None:
    """Holds for the whole process. It costs nothing while no thread is waiting."""
    sys.setswitchinterval(min(sys.getswitchinterval(), SWITCH_INTERVAL_S))
