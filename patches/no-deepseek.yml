# For a run on another provider. A workflow may name any provider that the host has mounted.
- {id: llm-deepseek, disabled: true}
- {id: llm-deepseek-account, disabled: true}
# The host's web search is DeepSeek's, whichever provider runs the model.
- {id: tool-web, config: {search: false}}
- {id: web-search-deepseek, disabled: true}
- {id: web-deepseek-api, disabled: true}
