"""Shows DeerFlow's skills, read-only, in a scope.

DeerFlow wants /mnt/skills/CATEGORY/NAME and Paddock shows /mnt/skills/SKILL, so each category is one skill of
the user. That makes it the same in all the user's threads. A thread whose agent may see only some skills gets
one skill of its own instead, named by its content, that holds the categories; its paths are translated.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..client import Client
from ..skills import pack, pack_all
from .sandbox import SKILLS

CATEGORIES = ("public", "custom", "legacy", "integrations")
_VIEW = "deerflow-view-"


def store_categories(client: Client, user_id: str, projection: Any) -> None:
    stored = _stored(client, user_id)
    folders = _folders(projection)
    for name in CATEGORIES:
        if name in folders:
            _store(client, user_id, name, pack(folders[name]), stored)
        elif name in stored:
            client.skills.delete(name, subject=user_id)


def store_view(client: Client, user_id: str, projection: Any) -> list[str]:
    """Gives the scope's list of skills for this projection."""
    folders = _folders(projection)
    if not folders:
        return []
    tar = pack_all(folders)
    name = _VIEW + hashlib.sha256(tar).hexdigest()[:32]
    _store(client, user_id, name, tar, _stored(client, user_id))
    return [name]


def root(skills: Sequence[str] | None) -> str:
    """Where the categories are in a scope with this list."""
    return f"{SKILLS}/{skills[0]}" if skills and skills[0].startswith(_VIEW) else SKILLS


def _folders(projection: Any) -> dict[str, Path]:
    folders = {name: Path(getattr(projection, name)) for name in CATEGORIES}
    return {name: folder for name, folder in folders.items() if folder.is_dir() and any(folder.iterdir())}


def _stored(client: Client, user_id: str) -> dict[str, str]:
    return {skill.name: skill.digest for skill in client.skills.list(subject=user_id) if skill.subject}


def _store(client: Client, user_id: str, name: str, tar: bytes, stored: dict[str, str]) -> None:
    if stored.get(name) != "sha256:" + hashlib.sha256(tar).hexdigest():
        client.skills.put(name, tar, subject=user_id)
