- insert:
    - id: gungnir-scenarios
      name: dsh-gungnir-scenarios
      # Named here, so that a scenario with no storage can take it out.
      inject: [sessionPersistence]
# Retries need not wait for a scripted model.
- id: llm-deepseek
  config:
    retryPolicy: { mode: normal, maxRetries: 2, backoff: { initialDelayMs: 1, maxDelayMs: 2 } }
# The same model on the OpenAI-compatible wire, for agents created with `provider: openai-wire`.
- id: llm-pi-ai
  config:
    providers:
      openai-wire:
        api: openai-completions
        baseURL: !!js process.env.DEEPSEEK_BASE_URL + '/v1'
        apiKeyEnv: DEEPSEEK_API_KEY
        compat: { supportsDeveloperRole: false, maxTokensField: max_tokens }
        models: [{ id: scripted, contextWindow: 131072, maxTokens: 8192 }]
        retryPolicy: { mode: normal, maxRetries: 2, backoff: { initialDelayMs: 1, maxDelayMs: 2 } }
