"""Words for a model about a command that did not simply exit."""

from .models import CommandInfo


def remark(command: CommandInfo) -> str | None:
    if command.state == "timed_out":
        return f"Command timed out after {command.timeout_seconds:g} seconds"
    if command.state == "cancelled":
        return "Command was cancelled"
    if command.state == "failed":
        return f"Command could not start: {command.error}"
    if command.state == "lost":
        return "The sandbox died while the command ran; it may or may not have finished"
    return None


def join(*parts: str | None) -> str:
    """Starts each part on a line of its own."""
    text = ""
    for part in filter(None, parts):
        text += part if not text or text.endswith("\n") else "\n" + part
    return text
