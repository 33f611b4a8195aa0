// Tells Python how the host would run a command of this session, so that checks run the same way.
import { errorChain } from '@deepseek-ai/dsh-llm'

/**
 * Mirrors `ShellFacts` in Python.
 * @param {import('./turn.js').Turn} turn
 */
export async function describeShell({ agent }) {
  const { ctx, session } = agent
  try {
    const shell = ctx.get('shell')
    if (shell === undefined) throw new Error('this profile has no shell')
    const policy = ctx.get('sandboxPolicy')?.resolve({ session })
    const mode =
      shell.sandboxMode === undefined ? 'danger-full-access' : (policy?.mode ?? shell.sandboxMode)
    const { argv } =
      mode === 'danger-full-access' ? { argv: [] } : await ctx.get('sandbox').confine([], policy)
    const variables = ctx.get('shellEnv')?.collect({ agent }) ?? {}
    return {
      mode,
      sandbox: argv,
      env: Object.entries(process.env),
      added: Object.entries(variables),
    }
  } catch (error) {
    return { trouble: errorChain(error) }
  }
}
