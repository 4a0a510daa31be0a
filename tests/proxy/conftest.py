from contextlib import AsyncExitStack

import pytest

from tests.proxy.rig import Rig


@pytest.fixture
async def attach(api, tmp_path):
    """Starts a proxy in front of the strict server. It takes the fields of `AttachOptions`."""
    async with AsyncExitStack() as exits:

        async def start(**options):
            return await exits.enter_async_context(Rig(folder=tmp_path, **options))

        yield start
