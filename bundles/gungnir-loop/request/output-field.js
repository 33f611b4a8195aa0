// Renames the field that limits a reply, for a route of the host's OpenAI-compatible adapter.

/**
 * The setting is live and is not saved. Resolves to whether there is such a route.
 * @param {Context} ctx @param {string} provider @param {string} maxTokensField
 */
export async function useOutputField(ctx, provider, maxTokensField) {
  const row = [...ctx.get('loader').entries()].find(({ options }) => options.id === 'llm-pi-ai')
  // The values in force, since the adapter refuses an update that holds `!!js` expressions.
  const providers = structuredClone(row?.fiber?.config.providers.get())
  const route = providers?.[provider]
  if (!route) return false
  route.compat = { ...route.compat, maxTokensField }
  await row.update({ config: { providers } })
  return true
}
