"""What the provider takes from DeerFlow: its `sandbox` settings, and a few of its services."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

from .. import errors
from ..models import Network, ScopeSettings

_SCOPE_SETTINGS = ("image", "profile", "limits", "network", "memories", "idle_seconds", "ttl_seconds")
_KNOWN = ("url", "key", *_SCOPE_SETTINGS)


@dataclass(frozen=True)
class Host:
    ignored_names: Sequence[str]
    # Makes a match of a path, a line number and a line.
    grep_match: Callable[[str, int, str], Any]
    current_user: Callable[[], str]
    # A user's enabled skills: an object with a folder for each category.
    skills: Callable[[str], Any]
    # Where DeerFlow serves the artifacts of a thread and user from.
    outputs_folder: Callable[[str, str], Path]


@dataclass(frozen=True)
class Settings:
    url: str | None
    key: str | None = field(repr=False)
    scope: ScopeSettings = field(repr=False)
    command_seconds: float

    @property
    def network(self) -> Network:
        return self.scope["network"]

    @classmethod
    def parse(cls, sandbox: Mapping[str, Any]) -> Self:
        """From the `sandbox` section of DeerFlow's config.yaml."""
        own = sandbox.get("paddock") or {}
        if unknown := sorted(set(own) - set(_KNOWN)):
            raise errors.ConfigurationError(
                f"sandbox.paddock.{unknown[0]} is not a setting; these are: {', '.join(_KNOWN)}"
            )
        # Running without them would leave an operator believing in files or limits that are not there.
        for name, cure in (
            ("mounts", "bring the files in the image or as skills"),
            ("network", "use sandbox.paddock.network"),
        ):
            if sandbox.get(name):
                raise errors.ConfigurationError(f"Paddock does not apply sandbox.{name}: {cure}")
        scope = {name: own[name] for name in _SCOPE_SETTINGS if own.get(name) is not None}
        # The card appears after the command has ended, so nobody could answer for a held connection.
        scope["network"] = {**scope.get("network", {}), "hold_seconds": 0}
        scope["env"] = dict(sandbox.get("environment") or {})
        return cls(
            own.get("url"),
            own.get("key"),
            cast(ScopeSettings, scope),
            sandbox.get("bash_command_timeout", 600),
        )
