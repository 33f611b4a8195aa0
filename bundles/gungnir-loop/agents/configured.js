// The agents that the row's `agents` setting starts with the host.
import { randomUUID } from 'node:crypto'
import { errorChain } from '@deepseek-ai/dsh-llm'
import { SessionPersistenceNotFoundError } from '@deepseek-ai/dsh-session-persistence'
import { unlessAborted } from '../turn/abort.js'

/**
 * Let the launcher's session ids override the row's, and refuse ids that clash.
 * @param {HostObject[]} entries
 * @param {Record<string, {id: string, resume: boolean}>} [launcher]
 */
export function resolveConfigured(entries, launcher = {}) {
  const holders = new Map()
  return entries.map((written) => {
    const entry = { ...written }
    const given = launcher[entry.id]
    if (given !== undefined) {
      delete entry.sessionId
      delete entry.resumeSessionId
      entry[given.resume ? 'resumeSessionId' : 'sessionId'] = given.id
    }
    if (entry.resumeSessionId && entry.sessionId !== undefined) {
      throw new Error(`agent "${entry.id}": sessionId and resumeSessionId are mutually exclusive`)
    }
    const session = entry.resumeSessionId || entry.sessionId
    if (holders.has(session)) {
      const both = `"${holders.get(session)}" and "${entry.id}"`
      throw new Error(`agents ${both} use duplicate exact session identity "${session}"`)
    }
    if (session !== undefined) holders.set(session, entry.id)
    return entry
  })
}

/** @param {Context} ctx @param {import('./factory.js').Factory} factory @param {HostObject} entry */
export function startConfigured(ctx, factory, entry) {
  const { id, sessionId: exactId, resumeSessionId, cwd, ...agentOptions } = entry
  const sessionId = resumeSessionId || exactId || `${id}-session-${randomUUID()}`
  const resume = () => factory.resume(ctx, { resumeSessionId: sessionId, agentOptions })
  const create = () => factory.createAgent(ctx, { sessionId, agentOptions, meta: { cwd } })

  async function resumeOrCreate() {
    await vacated(ctx, sessionId, factory.signal)
    try {
      await resume()
    } catch (error) {
      if (!(error instanceof SessionPersistenceNotFoundError && factory.active)) throw error
      await create()
    }
  }

  /** @param {unknown} error */
  async function report(error) {
    if (!factory.active) return
    const warn = (/** @type {unknown} */ cause) =>
      ctx.logger.warn(`configured agent "${id}" ("${sessionId}"): ${errorChain(cause)}`)
    warn(error)
    await ctx.parallel('agent-loop/config-start-failed', { sessionId, error }).catch(warn)
  }

  if (resumeSessionId) {
    ctx.inject(['sessionPersistence'], () => void resume().catch(report))
  } else {
    const mayBeStored = exactId !== undefined && ctx.get('sessionPersistence') !== undefined
    const starting = mayBeStored ? factory.track(resumeOrCreate()) : create()
    starting.catch(report)
  }
}

/**
 * After a remount, the previous agent under this id may still be draining.
 * @param {Context} ctx @param {string} id @param {AbortSignal} signal
 */
async function vacated(ctx, id, signal) {
  const taken = () => ctx.agents.get(id) !== undefined || ctx.sessions.get(id) !== undefined
  if (!taken()) return
  const { promise, resolve } = Promise.withResolvers()
  const listeners = ['agent/disposed', 'session/disposed'].map((event) =>
    ctx.on(event, () => void (taken() || resolve(undefined))),
  )
  await unlessAborted(promise, signal).finally(() => listeners.forEach((stop) => stop()))
}
