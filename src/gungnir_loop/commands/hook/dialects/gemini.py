"""Gemini CLI. It also passes a refusal through the prompt hook."""

from gungnir_loop.commands.hook.protocol import HOOK_SECONDS, Dialect


class Gemini(Dialect):
    name = "gemini"
    settings = ".gemini/settings.json"
    next_step = "They take effect in Gemini CLI's next session, if you trust this folder."
    prompt_event = "BeforeAgent"
    stop_event = "AfterAgent"
    last_words = "prompt_response"
    refusal = "deny"
    timeout = HOOK_SECONDS * 1000
