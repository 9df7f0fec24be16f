"""Making the tars of skills, and storing them."""

import io
import tarfile

from harness import expect


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(data)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def folder(name):
    return entry(name, type=tarfile.DIRTYPE)


def tar_of(*entries, mode="w"):
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode=mode) as tar:
        for info, data in entries:
            tar.addfile(info, data)
    return body.getvalue()


def put_skill(client, name, *entries, mode="w", **params):
    return client.put(f"/v1/skills/{name}", content=tar_of(*entries, mode=mode), params=params)


def simple_skill(client, name, text, **params):
    expect(put_skill(client, name, entry("SKILL.md", text.encode()), **params))
