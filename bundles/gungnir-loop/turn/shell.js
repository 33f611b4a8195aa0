// Runs a command for Python the way the agent's own run: through the host's shell and sandbox.
import { errorChain } from '@deepseek-ai/dsh-llm'

const GRACE_MS = 3000

/**
 * @typedef {object} Request
 * @property {string} command
 * @property {string} workdir
 * @property {number} timeoutMs
 * @property {number} [maxBytes] How much to keep of the end of standard output.
 * @property {Record<string, string>} [env]
 * @property {Record<string, string>} [confinedEnv] Added only in a sandbox.
 * @property {string[]} [bubblewrapArguments] Added to the host's, where it would start `bwrap`.
 */

/**
 * Mirrors `CommandResult` in Python.
 * @param {import('./turn.js').Turn} turn
 * @param {Request} request
 */
export async function runCommand({ agent, signal: cancelled }, request) {
  const { ctx, session } = agent
  // Our own deadline, because the shell would cut a longer timeout down to its maximum.
  const deadline = AbortSignal.timeout(request.timeoutMs)
  try {
    const shell = ctx.get('shell')
    if (shell === undefined) throw new Error('this profile has no shell')
    const sandboxPolicy = ctx.get('sandboxPolicy')?.resolve({ session })
    const mayWrite = shell.sandboxMode !== undefined && sandboxPolicy?.mode === 'workspace-write'
    const spec = shell.resolve({
      command: request.command,
      workdir: request.workdir,
      onExpiry: 'none',
      signal: AbortSignal.any([cancelled, deadline]),
      stdoutMaxBytes: request.maxBytes,
      env: { ...request.env, ...(mayWrite && request.confinedEnv) },
      sandboxPolicy,
      dshEnv: ctx.get('shellEnv')?.collect({ agent }),
    })
    const added = (mayWrite && request.bubblewrapArguments) || []
    const { exitCode, stdout, stderr, sandbox } =
      (await runWithArguments(ctx, spec, added)) ?? (await (await shell.execute(spec)).result())
    return {
      exitCode,
      output: [stdout.text, stderr.text].filter(Boolean).join('\n'),
      timedOut: deadline.aborted,
      denied: sandbox?.denied === true,
      confined: sandbox?.enforcement !== undefined,
    }
  } catch (error) {
    return deadline.aborted ? { timedOut: true } : { trouble: errorChain(error) }
  }
}

/**
 * The shell takes no argument for `bwrap`, so this starts what the shell would have started.
 * Nothing, if the host confines in another way.
 * @param {Context} ctx @param {HostObject} spec @param {string[]} added
 */
async function runWithArguments(ctx, spec, added) {
  if (added.length === 0) return undefined
  const command = ['bash', '-c', spec.command]
  const { argv, enforcement } = await ctx.get('sandbox').confine(command, spec.sandboxPolicy)
  if (argv[0] !== 'bwrap') return undefined
  const kept = { maxBytes: spec.stdoutMaxBytes }
  const { done, collected } = ctx.get('subprocess').spawn({
    argv: [...argv.slice(0, -command.length - 1), ...added, '--', ...command],
    cwd: spec.workdir,
    stdio: { stdin: 'ignore', stdout: kept, stderr: kept },
    graceMs: GRACE_MS,
    signal: spec.signal,
    env: { ...spec.env, ...spec.dshEnv },
  })
  const { exitCode } = await done
  const [stdout, stderr] = [collected.stdout.readFrom(0), collected.stderr.readFrom(0)]
  if (exitCode !== 0 && stderr.text.startsWith('bwrap: ')) throw new Error(stderr.text.trim())
  return { exitCode, stdout, stderr, sandbox: { enforcement, denied: false } }
}
