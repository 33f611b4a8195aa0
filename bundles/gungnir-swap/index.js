// Imports nothing of the host's, so that it loads in versions that the driver does not fit.
import { execFileSync } from 'node:child_process'
import { readFileSync, writeSync } from 'node:fs'

export const name = 'gungnir-swap'

/** @param {Context} ctx */
export function apply(ctx) {
  const profile = ctx.get('profileContext')
  if (!profile?.startedBundles.includes('dsh-gungnir-loop')) {
    const { found, wanted } = versions()
    const install = `gungnir install${profile ? ` --profile ${profile.name}` : ''}`
    if (found && !wanted.split(' || ').includes(found)) {
      refuse(
        `this host version is not supported: it is ${found}, and this profile needs ${wanted}. ` +
          `Start the dsh that came with dsh-gungnir-loop, or run \`${install} --dsh PATH\`, ` +
          'which accepts this one if both drivers behave the same on it.',
      )
    }
    if (profile) refuse(`the driver bundle is damaged, or unfit for this host. Run \`${install}\`.`)
    refuse('this host lacks the service profileContext, which the driver needs.')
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

/** The host's version and the one that the driver needs, if both can be told. */
function versions() {
  try {
    const manifest = new URL(import.meta.resolve('dsh-gungnir-loop/package.json'))
    const wanted = JSON.parse(readFileSync(manifest, 'utf8')).engines.dsh
    // Where Node runs the host, the program is Node, and the host is its script.
    const script = 'pkg' in process ? [] : [...process.execArgv, process.argv[1]]
    const said = execFileSync(process.execPath, [...script, '--version'], { timeout: 30_000 })
    return { found: /^\d\S*/.exec(String(said))?.[0], wanted }
  } catch {
    return {}
  }
}

/** @param {string} message */
function refuse(message) {
  writeSync(2, `gungnir: ${message}\n`)
  process.exit(1)
}
