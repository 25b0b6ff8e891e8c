"""The call that unhides players."""

from rankband_core.model.formats import Write
from rankband_core.peers.messages import Amended, Call


class Unhide(Call[list[Amended]]):
    """Of different players, who share journal entries and revisions. Refused unless the node serves them all."""

    writes: list[Write]
