import uuid

import pytest


@pytest.fixture
def ann():
    """An id that no other test uses, as history and erasure span all boards."""
    return f"ann-{uuid.uuid4().hex[:12]}"
