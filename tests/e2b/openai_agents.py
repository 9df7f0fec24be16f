"""Uses the OpenAI Agents SDK's E2B client, with no model. tests/e2e/slow/test_e2b_sdks.py runs it."""

import asyncio
import io
import os
from pathlib import Path

# The SDKs' defaults are hosted services, which a test must never reach.
for name in "E2B_API_URL", "E2B_SANDBOX_URL":
    assert os.environ[name].startswith("http://127.0.0.1:"), name
assert os.environ["E2B_DOMAIN"] == "localhost"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions  # noqa: E402
from agents.sandbox import Manifest  # noqa: E402
from agents.sandbox.entries import File  # noqa: E402

import e2b  # noqa: E402


async def use(manifest: Manifest) -> None:
    client = E2BSandboxClient()
    session = await client.create(manifest=manifest, options=E2BSandboxClientOptions(sandbox_type="e2b"))
    async with session:
        await session.write(Path("b.txt"), io.BytesIO(b"b"))
        await e2b.AsyncSandbox.pause(session.state.sandbox_id)
        result = await session.exec("cat a.txt b.txt > c.txt; pwd")
        assert (result.exit_code, result.stdout) == (0, f"{manifest.root}\n".encode())
        assert (await session.read(Path("c.txt"))).read() == b"ab"
        assert b"c.txt" in (await session.persist_workspace()).read()
    assert not await e2b.AsyncSandbox.kill(session.state.sandbox_id)


ENTRIES = {"a.txt": File(content=b"a")}
asyncio.run(use(Manifest(entries=ENTRIES)))
asyncio.run(use(Manifest(root="/app", entries=ENTRIES)))
print("done")
