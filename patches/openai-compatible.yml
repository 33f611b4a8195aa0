# An OpenAI-compatible server, named by DSH_GUNGNIR_BASE_URL and DSH_GUNGNIR_MODEL. The host
# refuses DSH_ variables from a workspace's .env file. The adapter insists on a key, even a dummy.
- id: llm-pi-ai
  config:
    providers:
      openai-compatible:
        api: openai-completions
        baseURL: !!js process.env.DSH_GUNGNIR_BASE_URL
        apiKeyEnv: GUNGNIR_API_KEY
        compat: {supportsDeveloperRole: false, maxTokensField: max_tokens}
        models:
          - id: !!js process.env.DSH_GUNGNIR_MODEL
            contextWindow: 131072
            maxTokens: 8192
- id: agent-default-model
  config:
    provider: openai-compatible
    model: !!js process.env.DSH_GUNGNIR_MODEL
