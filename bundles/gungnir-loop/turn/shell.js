// Runs a command for Python the way the agent's own run: through the host's shell and sandbox.
import { errorChain } from '@deepseek-ai/dsh-llm'

/**
 * Mirrors `CommandResult` in Python.
 * @param {import('./turn.js').Turn} turn
 * @param {{command: string, workdir: string, timeoutMs: number}} request
 */
export async function runCommand({ agent, signal: cancelled }, { command, workdir, timeoutMs }) {
  const { ctx, session } = agent
  // Our own deadline, because the shell would cut a longer timeout down to its maximum.
  const deadline = AbortSignal.timeout(timeoutMs)
  try {
    const shell = ctx.get('shell')
    if (shell === undefined) throw new Error('this profile has no shell')
    const running = await shell.execute(
      shell.resolve({
        command,
        workdir,
        onExpiry: 'none',
        signal: AbortSignal.any([cancelled, deadline]),
        sandboxPolicy: ctx.get('sandboxPolicy')?.resolve({ session }),
        dshEnv: ctx.get('shellEnv')?.collect({ agent }),
      }),
    )
    const { exitCode, stdout, stderr, sandbox } = await running.result()
    const output = [stdout.text, stderr.text].filter(Boolean).join('\n')
    return {
      exitCode,
      output,
      timedOut: deadline.aborted,
      denied: sandbox?.denied === true,
      confined: sandbox?.enforcement !== undefined,
    }
  } catch (error) {
    return deadline.aborted ? { timedOut: true } : { trouble: errorChain(error) }
  }
}
