// Imports nothing of the host's, so that it loads in versions that the driver does not fit.
import { writeSync } from 'node:fs'

export const name = 'gungnir-swap'

/** @param {Context} ctx */
export function apply(ctx) {
  const profile = ctx.get('profileContext')
  if (profile === undefined) return
  if (!profile.startedBundles.includes('dsh-gungnir-loop')) {
    refuse(
      'this host version is not supported, or the driver bundle is damaged. Install the host ' +
        `version that dsh-gungnir-loop pins, then run \`gungnir install --profile ${profile.name}\`.`,
    )
  }
  const row = [...ctx.get('loader').entries()].find((entry) => entry.options.id === 'gungnir-loop')
  const contract = ctx.get('launchEnvironment')?.getFrom('GUNGNIR_CONTRACT', ['process'])?.value
  if (contract && row?.disabled) {
    refuse(
      'GUNGNIR_CONTRACT is set, but a patch disables the row gungnir-loop that would enforce it.',
    )
  }
  // The host ends a boot in which the stock row fails. Of ours it would only warn.
  let booting = false
  ctx.get('appReady')?.onReady(() => {
    if (!booting || row?.disabled || ctx.get('agentLoop')) return
    refuse('the row gungnir-loop did not start. Mend what the host says of it above.')
  })
  booting = true
}

/** @param {string} message */
function refuse(message) {
  writeSync(2, `gungnir: ${message}\n`)
  process.exit(1)
}
