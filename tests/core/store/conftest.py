import pytest

from rankband_core.store.opening import open_store


@pytest.fixture
async def opened():
    """Opens stores by URL, and closes them after the test."""
    stores = []

    async def open_one(url, **arguments):
        stores.append(await open_store(url, {}, **arguments))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()
