// The stages by which an agent comes and goes. docs/internals/driver-rules.md has the same lists.
import { interruptedTurnClosers } from '@deepseek-ai/dsh-session'
import { Agent } from './agent.js'

/** @typedef {import('./lifecycle.js').Lifecycle} Life */
/**
 * Gets what the stage before it gave. The next one follows in the same tick, unless that is a promise.
 * @typedef {(life: Life, given?: unknown) => unknown} Stage
 */

/** Until there is an agent. @type {Record<string, Stage[]>} */
export const LOADING = {
  startup: [newSession, createLog, admit],
  resume: [(life) => life.watchOwner(), openLog, restoreSession, store, admit],
}

/** A job of the new agent, so that input waits until it is published. @type {Stage[]} */
export const LAUNCHING = [setUp, commit, store, publish]

/** Whoever ends it, and however far it came. Each runs even if another failed. @type {Stage[]} */
export const CLOSING = [
  ({ agent }) => (agent?.cancel({ kind: 'disposed' }), agent?.whenIdle()),
  ({ agent }) => agent?.scope.dispose(),
  ({ log }) => log?.close(),
  ({ withdrawals }) => withdrawals.forEach((withdraw) => withdraw()),
]

/** @param {Life} life */
function newSession(life) {
  const { seed, meta, inheritedEventCount } = life.request
  life.session = life.loop.ctx.sessions.prepare(life.id, { seed, meta, inheritedEventCount })
}

/** @param {Life} life */
function createLog(life) {
  const { header, inheritedEventCount } = life.session
  const { signal } = life.request
  const storage = life.loop.ctx.get('sessionPersistence')
  return life.takeLog(() => storage?.create(header, { inheritedEventCount, signal }), signal)
}

/** @param {Life} life */
function openLog(life) {
  const { id, loop, signal } = life
  const storage = loop.ctx.get('sessionPersistence')
  if (!storage) throw new Error('cannot resume: session persistence is not configured')
  return life.takeLog(() => storage.open(id, 'write', { signal }), signal)
}

/** A turn that a crash left open is closed on the way. @param {Life} life */
async function restoreSession(life) {
  const { id, log, loop, request } = life
  const signal = AbortSignal.any([request.signal, life.signal].filter(Boolean))
  const { events, eventState } = await log.read(0, undefined, { signal })
  signal.throwIfAborted()
  const closers = interruptedTurnClosers(events)
  if (closers.length > 0) await log.append(closers)
  const seed = events.concat(closers)
  const { header, inheritedEventCount } = log
  const meta = structuredClone(header)
  life.session = loop.ctx.sessions.prepare(id, { seed, meta, inheritedEventCount, eventState })
  life.stored = seed.length
}

/** The storage hears only of what is logged after publication. @param {Life} life */
async function store(life) {
  const unstored = life.session.snapshotEvents(life.stored)
  life.stored += unstored.length
  if (unstored.length > 0) await life.log?.append(unstored)
}

/** @param {Life} life */
function admit(life) {
  const { maxTokens = 1 } = life.request.agentOptions ?? {}
  if (!Number.isSafeInteger(maxTokens) || maxTokens < 1) {
    throw new TypeError('agent maxTokens must be a positive safe integer')
  }
  life.watchOwner()
  life.throwIfUnloading()
  life.signal.throwIfAborted()
  life.agent = new Agent(life.loop, life.session, life.request)
}

/** @param {Life} life */
function setUp(life) {
  const { agent, request } = life
  return life.unlessEnded(() => request.setup?.(agent.ctx, agent), life.signal)
}

/** @param {Life} _life @param {HostObject} staged */
function commit(_life, staged) {
  staged?.commit()
}

/** @param {Life} life */
async function publish(life) {
  const { agent, session, signal, withdrawals } = life
  const { agents } = life.loop.ctx
  const published = Promise.withResolvers()
  life.publication = published.promise
  try {
    signal.throwIfAborted()
    withdrawals.unshift(agent.ctx.sessions.enter(session))
    withdrawals.unshift(agents.enter(agent, life.request.parentAgent))
    agent.ctx.sessions.announce(session)
    signal.throwIfAborted()
    await agents.announce(agent, life.source, signal)
    signal.throwIfAborted()
  } finally {
    published.resolve((life.publication = undefined))
  }
}
