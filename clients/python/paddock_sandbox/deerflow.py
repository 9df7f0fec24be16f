"""A sandbox provider for DeerFlow: `sandbox.use: paddock_sandbox.deerflow:PaddockSandboxProvider`.

This only ties `_deerflow`, which does the work without importing DeerFlow, to DeerFlow's classes.
"""

# DeerFlow is not on a package index, so the type checker does not have it.
# mypy: disable-error-code="import-not-found,misc"

from pathlib import Path
from typing import Any

from deerflow.config import get_app_config
from deerflow.config.paths import get_paths
from deerflow.runtime.user_context import get_effective_user_id
from deerflow.sandbox import search
from deerflow.sandbox.sandbox import Sandbox as SandboxBase
from deerflow.sandbox.sandbox_provider import SandboxProvider
from deerflow.skills.projection import ensure_skill_projections
from deerflow.skills.storage import get_or_new_user_skill_storage

from ._deerflow.provider import Provider
from ._deerflow.sandbox import Sandbox
from ._deerflow.settings import Host, Settings

__all__ = ["PaddockSandbox", "PaddockSandboxProvider"]


class PaddockSandbox(Sandbox, SandboxBase):
    pass


class PaddockSandboxProvider(Provider, SandboxProvider):
    sandbox_class = PaddockSandbox

    def __init__(self) -> None:
        host = Host(
            ignored_names=search.IGNORE_PATTERNS,
            grep_match=search.GrepMatch,
            current_user=get_effective_user_id,
            skills=_skills,
            outputs_folder=_outputs_folder,
        )
        super().__init__(Settings.parse(get_app_config().sandbox.model_dump(exclude_unset=True)), host)


def _skills(user_id: str) -> Any:
    return ensure_skill_projections(get_or_new_user_skill_storage(user_id, app_config=get_app_config()))


def _outputs_folder(thread_id: str, user_id: str) -> Path:
    return Path(get_paths().sandbox_outputs_dir(thread_id, user_id=user_id))
