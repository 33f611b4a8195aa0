"""Each agent's hook protocol. Nothing else knows one agent from another."""

from gungnir_loop.commands.hook.dialects.claude import Claude
from gungnir_loop.commands.hook.dialects.codex import Codex
from gungnir_loop.commands.hook.dialects.cursor import Cursor
from gungnir_loop.commands.hook.dialects.gemini import Gemini

DIALECTS = {dialect.name: dialect for dialect in (Claude(), Codex(), Gemini(), Cursor())}
