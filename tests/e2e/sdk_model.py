"""A chat model that follows a script, so that a real agent can run with no service behind it."""

import json

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """Makes the tool calls that the user lists as JSON, one a turn, then says their results as JSON."""

    # Followed instead, if given, whatever the user says.
    script: list | None = None

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        start = max(at for at, message in enumerate(messages) if isinstance(message, HumanMessage))
        script = self.script or json.loads(messages[start].text)
        results = [message.text for message in messages[start:] if message.type == "tool"]
        if len(results) < len(script):
            name, arguments = script[len(results)]
            reply = AIMessage(
                "", tool_calls=[{"name": name, "args": arguments, "id": f"call-{len(messages)}"}]
            )
        else:
            reply = AIMessage(json.dumps(results))
        return ChatResult(generations=[ChatGeneration(message=reply)])
