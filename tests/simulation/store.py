"""A store with a quorum's weakness: a write that failed may have reached one replica, which some reads then see."""

from collections import defaultdict
from itertools import count

from rankband_core.errors import Unreachable
from rankband_core.store import journals
from rankband_core.store.buckets import bucket_of

_PAGE_ROWS = 8
_SWAPPED = 1 << 60


def _has(kind, value, text):
    if kind == "journal":
        return journals.mentions(value, text)
    return text in (b"".join(value) if kind == "blocks" else value)


class Replicas:
    def __init__(self, world):
        self.world = world
        self.stamps = count()
        self.unsure_share = 0.5  # of reads, that see what one replica has
        self.fate = lambda writer, table: None
        # By table and key: versions as (stamp, value, whether a quorum has it), newest first. None is a deletion.
        self._tables = defaultdict(dict)
        self._floors = {}  # by table of blocks: those of earlier snapshots are deleted, even if they arrive later

    def put(self, table, values, stamp, sure=True):
        for key, value in values.items():
            if table in self._floors and key[:3] < self._floors[table]:
                continue
            versions = sorted([(stamp, value, sure), *self._tables[table].get(key, ())], key=lambda old: -old[0])
            last = next((n for n, version in enumerate(versions) if version[2]), len(versions))
            self._tables[table][key] = versions[: last + 1]

    def get(self, table, key):
        for _, value, sure in self._tables[table].get(key, ()):
            if sure or self.world.chance(self.unsure_share):
                return value
        return None

    def rows(self, table, wanted=lambda key: True):
        found = ((key, self.get(table, key)) for key in sorted(filter(wanted, self._tables[table])))
        return [(key, value) for key, value in found if value is not None]

    def drop(self, table, unwanted):
        self._tables[table] = {key: versions for key, versions in self._tables[table].items() if not unwanted(key)}

    def drop_blocks(self, slot, header):
        floor = self._floors["blocks", slot] = max(header[:3], self._floors.get(("blocks", slot), ()))
        self.drop(("blocks", slot), lambda other: other[:3] < floor)

    def places_with(self, text):
        return [
            f"{table} at {key}, on {'a quorum' if sure else 'one replica'}"
            for table, rows in self._tables.items()
            for key, versions in rows.items()
            for _, value, sure in versions
            if table[0] != "headers" and value and _has(table[0], value, text)
        ]

    def tables(self, kind):
        return {
            name: rows for of, name in sorted(self._tables, key=str) if of == kind and (rows := self.rows((of, name)))
        }


class SimulatedStore:
    """One process's client."""

    def __init__(self, replicas, process):
        self._replicas = replicas
        self._process = process
        self._closed = False

    async def append(self, journal, position, entry):
        await self._put(("journal", journal), {position: entry})

    async def read_journal(self, journal, start):
        def read_page():
            return self._replicas.rows(("journal", journal), range(start, start + _PAGE_ROWS).__contains__)

        while page := await self._ask(read_page):
            for position, entry in page:
                if position != start:
                    return
                yield position, entry
                start += 1
            if len(page) < _PAGE_ROWS:
                return

    async def read_entry(self, journal, position):
        return await self._ask(lambda: self._replicas.get(("journal", journal), position))

    async def swap_entry(self, journal, position, old, new):
        await self._swap(("journal", journal), position, old, new)

    async def last_position(self, journal):
        return max(dict(await self._ask(lambda: self._replicas.rows(("journal", journal)))), default=0)

    async def journals(self):
        return {name: rows[0][0] for name, rows in (await self._ask(lambda: self._replicas.tables("journal"))).items()}

    async def drop_journal(self, journal, before):
        await self._ask(lambda: self._replicas.drop(("journal", journal), lambda at: bucket_of(at) < bucket_of(before)))

    async def write_snapshot(self, slot, header, blocks):
        await self._put(("blocks", slot), {header: list(map(bytes, blocks))})
        await self.affirm_header(slot, header)
        await self._ask(lambda: self._replicas.drop_blocks(slot, header))

    async def latest_header(self, slot):
        rows = await self._ask(lambda: self._replicas.rows(("headers", slot)))
        return rows[-1][0] if rows else None

    async def affirm_header(self, slot, header):
        # A read that sees this header would take no earlier one anyway, so those are left.
        await self._put(("headers", slot), {header: True})

    async def read_snapshot(self, slot, header):
        return await self._ask(lambda: self._replicas.get(("blocks", slot), header))

    async def shelve(self, shelf, items):
        await self._put(("shelf", shelf), dict(items))

    async def fetch(self, shelf, names):
        return dict(await self._ask(lambda: self._replicas.rows(("shelf", shelf), set(names).__contains__)))

    async def swap_item(self, shelf, name, old, new):
        await self._swap(("shelf", shelf), name, old, new)

    async def read_shelf(self, shelf, prefix=""):
        for row in await self._ask(lambda: self._replicas.rows(("shelf", shelf), lambda name: name.startswith(prefix))):
            yield row

    async def shelves(self):
        return sorted(await self._ask(lambda: self._replicas.tables("shelf")))

    async def drop_shelf(self, shelf):
        await self._ask(lambda: self._replicas.drop(("shelf", shelf), lambda _: True))

    async def scrub(self, text):
        pass

    async def close(self):
        self._closed = True

    def _swap(self, table, key, old, new):
        replicas = self._replicas

        def swap():
            # No repeat of an append may beat it.
            stamp = next(replicas.stamps) + (_SWAPPED if table[0] == "journal" else 0)
            if replicas.get(table, key) == old:
                replicas.put(table, {key: new}, stamp)

        return self._ask(swap)

    def _put(self, table, values):
        put, stamp = self._replicas.put, next(self._replicas.stamps)
        fate = self._replicas.fate(self._process.name, table)
        return self._ask(lambda: put(table, values, stamp), lambda: put(table, values, stamp, sure=False), fate)

    def _ask(self, act, in_part=None, fate=None):
        if self._closed:
            raise Unreachable("the store is closed")
        return self._replicas.world.ask("store", self._process, act, in_part, fate)
