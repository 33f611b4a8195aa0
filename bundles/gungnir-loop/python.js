// Starts the sidecar's process. As the row `gungnir-python` it needs no service, so it starts the
// first one while the host is still booting.
import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

/** @typedef {{child: import('node:child_process').ChildProcess, ended: Promise<string>}} Python */

/** @type {Python | undefined} */
let spare

export const name = 'gungnir-python'

/** @param {Context} ctx */
export function apply(ctx) {
  if (ctx.get('agentLoop') !== undefined) return
  try {
    spare = launch(ctx)
  } catch {
    // The driver's row meets the same trouble, and reports it.
  }
  ctx.effect(() => () => {
    spare?.child.kill('SIGKILL')
    spare = undefined
  })
}

/** @param {Context} ctx */
export function takePython(ctx) {
  const python = spare ?? launch(ctx)
  spare = undefined
  return python
}

/** @param {Context} ctx */
export function cure(ctx) {
  const command = `gungnir install --profile ${ctx.get('profileContext').name}`
  return `Run \`${command}\` with the Python that has dsh-gungnir-loop.`
}

/** @param {Context} ctx @returns {Python} */
function launch(ctx) {
  const { dir } = ctx.get('profileContext')
  let python
  try {
    python = JSON.parse(readFileSync(join(dir, 'gungnir.json'), 'utf8')).python
  } catch (cause) {
    throw new Error(`the profile does not say which Python to use. ${cure(ctx)}`, { cause })
  }
  // -E and -P keep PYTHONPATH and the current folder off the import path. Detached, it misses the
  // terminal's Ctrl-C and can record how the host's shutdown ended each turn.
  const child = spawn(python, ['-E', '-P', '-m', 'gungnir_loop.dsh.sidecar'], {
    cwd: dir,
    env: trustedEnv(ctx),
    detached: true,
    stdio: ['ignore', 2, 2, 'pipe'],
  })
  child.stdio[3]?.on('error', () => {}) // the child's own events say why
  const ended = new Promise((resolve) => {
    child.on('error', ({ message }) =>
      resolve(`the Python interpreter ${python} cannot be started (${message})`),
    )
    child.on('close', (code, signal) =>
      resolve(`the Python driver (${python}) ended with ${signal ?? `exit code ${code}`}`),
    )
  })
  return { child, ended }
}

/**
 * The host merges the workspace's `.env`, which the model can write, into its own environment.
 * @param {Context} ctx
 */
function trustedEnv(ctx) {
  const sources = ctx.get('launchEnvironment')
  const fromWorkspace = (/** @type {string} */ name) => sources?.get(name)?.source === 'project-env'
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !fromWorkspace(name)))
}
