// Writes the host's list of providers and models to a file, and ends the host.
import { writeFileSync } from 'node:fs'
import { builtinProviders, getBuiltinModels } from '@earendil-works/pi-ai/providers/all'

export const name = 'gungnir-catalog'

/** @param {Context} _ctx @param {{ file: string }} config */
export function apply(_ctx, { file }) {
  const models = builtinProviders().map((/** @type {HostObject} */ { id }) => [
    id,
    getBuiltinModels(id),
  ])
  writeFileSync(file, JSON.stringify(Object.fromEntries(models)))
  process.exit(0)
}
