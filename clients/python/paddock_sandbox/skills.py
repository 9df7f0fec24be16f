"""Skills: folders that scopes see read-only under /skills."""

import io
import os
import tarfile
from collections.abc import AsyncGenerator, Iterator, Mapping
from pathlib import Path

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, idempotent, segment
from .models import Skill


def pack(folder: str | os.PathLike[str]) -> bytes:
    """A folder as the tar that `Skills.put` takes. The same files always give the same bytes.

    Links and special files are left out, so that nothing from outside the folder is uploaded.
    """
    return pack_all({"": Path(folder)})


def pack_all(folders: Mapping[str, Path]) -> bytes:
    """As `pack`, with each folder under its name."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, folder in sorted(folders.items()):
            for path in _regular_files(folder):
                data = path.read_bytes()
                entry = tarfile.TarInfo((name / path.relative_to(folder)).as_posix())
                entry.size = len(data)
                entry.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
                tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _regular_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.is_symlink():
            continue
        if path.is_dir():
            yield from _regular_files(path)
        elif path.is_file():
            yield path


class Skills(Resource[Mode]):
    """Without `subject`, a call is about the tenant's skill. A subject's copy shadows the tenant's."""

    @operation
    async def put(self, name: str, tar: bytes, *, subject: str | None = None, enabled: bool = True) -> Skill:
        call = Call(
            "PUT", f"/v1/skills/{segment(name)}", {"subject": subject, "enabled": enabled}, content=tar
        )
        return Skill.parse(await self._session.json(call))

    @iteration
    async def list(self, *, subject: str | None = None) -> AsyncGenerator[Skill, None]:
        async for item in self._session.pages("/v1/skills", subject=subject):
            yield Skill.parse(item)

    @operation
    async def set_enabled(self, name: str, enabled: bool, *, subject: str | None = None) -> Skill:
        call = Call("PATCH", f"/v1/skills/{segment(name)}", {"subject": subject}, json={"enabled": enabled})
        return Skill.parse(await self._session.json(call))

    @operation
    async def delete(self, name: str, *, subject: str | None = None) -> None:
        await self._session.fetch(
            Call("DELETE", f"/v1/skills/{segment(name)}", {"subject": subject}, headers=idempotent())
        )
