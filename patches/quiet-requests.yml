# Sends the provider the conversation alone: no title request, session log or plugin list.
- {id: session-title-llm, disabled: true}
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}
