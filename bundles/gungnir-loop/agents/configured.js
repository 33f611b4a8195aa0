// Starts the agents of the row's `agents` setting, as `driver/configured.py` has planned.
import { errorChain } from '@deepseek-ai/dsh-llm'
import { SessionPersistenceNotFoundError } from '@deepseek-ai/dsh-session-persistence'
import { Lifecycle } from './lifecycle.js'

/**
 * @typedef {object} Plan
 * @property {string} id
 * @property {string} sessionId
 * @property {('resume' | 'startup')[]} sources The next is tried if the session is not stored.
 * @property {object} agentOptions
 * @property {object} meta
 */

/** @param {Loop} loop @param {Plan} plan */
export function startConfigured(loop, plan) {
  const { ctx } = loop
  const { id, sessionId, sources, agentOptions, meta } = plan
  const request = { sessionId, resumeSessionId: sessionId, agentOptions, meta }
  const warn = (/** @type {unknown} */ error) =>
    ctx.logger.warn(`configured agent "${id}" ("${sessionId}"): ${errorChain(error)}`)

  async function start() {
    // After a remount, the agent that had this session may still be closing.
    while (sources.length > 1 && ctx.sessions.get(sessionId)) {
      const { promise, resolve } = Promise.withResolvers()
      await promise.finally(ctx.on('session/disposed', resolve))
    }
    for (const source of sources) {
      try {
        return await new Lifecycle(loop, ctx, source, request).open()
      } catch (error) {
        if (!loop.active()) return
        if (error instanceof SessionPersistenceNotFoundError && source !== sources.at(-1)) continue
        warn(error)
        return ctx.parallel('agent-loop/config-start-failed', { sessionId, error })
      }
    }
  }

  return start().catch(warn)
}
