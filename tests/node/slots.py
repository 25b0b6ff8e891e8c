"""A slot on its way to the store and back."""

from rankband_core.model import formats
from rankband_node.state.listing import Listing
from rankband_node.state.slot import Slot


def stored(slot):
    return formats.encode(slot.snapshot({}, Listing(slot.members)))


def reloaded(slot, memory):
    loaded = Slot(slot.number, slot.epoch + 1, memory)
    list(loaded.load(formats.decode(stored(slot), formats.Snapshot)))
    return loaded
