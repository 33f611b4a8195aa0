# An OpenAI-compatible server, named by DSH_GUNGNIR_BASE_URL and DSH_GUNGNIR_MODEL. The host
# refuses DSH_ variables from a workspace's .env file. The adapter insists on a key, even a dummy.
- id: llm-pi-ai
  config:
    providers:
      openai-compatible:
        api: openai-completions
        baseURL: !!js process.env.DSH_GUNGNIR_BASE_URL
        apiKeyEnv: GUNGNIR_API_KEY
        streamIdleTimeoutMs: !!js Number(process.env.DSH_GUNGNIR_SILENCE_MS ?? 300000)
        timeoutMs: !!js Number(process.env.DSH_GUNGNIR_SILENCE_MS ?? 300000)
        reasoning: !!js process.env.DSH_GUNGNIR_REASONING
        compat: {supportsDeveloperRole: false, maxTokensField: max_tokens}
        models:
          - id: !!js process.env.DSH_GUNGNIR_MODEL
            contextWindow: !!js Number(process.env.DSH_GUNGNIR_CONTEXT ?? 131072)
            maxTokens: !!js Number(process.env.DSH_GUNGNIR_MAX_OUTPUT ?? 8192)
            reasoningEfforts: !!js >-
              'DSH_GUNGNIR_REASONING' in process.env && {off: 'none', minimal: 'minimal',
              low: 'low', medium: 'medium', high: 'high', xhigh: 'xhigh', max: 'max'}
- id: agent-default-model
  config:
    provider: openai-compatible
    model: !!js process.env.DSH_GUNGNIR_MODEL
