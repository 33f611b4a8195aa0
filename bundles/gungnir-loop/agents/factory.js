// Acquires a session for an agent, new or stored, and hands it to a Lifecycle.
import { SessionPreparation, interruptedTurnClosers } from '@deepseek-ai/dsh-session'
import { unlessAborted } from '../turn/abort.js'
import { INACTIVE, Lifecycle, creationAborted, ownerGone, throwAll } from './lifecycle.js'

const FIRST_DEAD_FIBER_STATE = 3 // cordis: failed, disposed, unloading
const ignore = () => {}

export class Factory {
  /** @type {Set<Lifecycle>} */
  lifecycles = new Set()
  #closing = new AbortController()
  /** @type {Set<Promise<unknown>>} */
  #starting = new Set()

  /** @param {Loop} loop */
  constructor(loop) {
    this.loop = loop
  }

  get signal() {
    return this.#closing.signal
  }

  get active() {
    return !this.signal.aborted && this.loop.ctx.fiber.state < FIRST_DEAD_FIBER_STATE
  }

  /** @param {Context} owner @param {HostObject} options */
  async createAgent(owner, options) {
    const { sessionId, seed, meta, inheritedEventCount } = options
    const preparation = this.#prepare(sessionId, { seed, meta, inheritedEventCount })
    return this.track(this.#storeAndLaunch(owner, options, preparation))
  }

  /** @param {Context} owner @param {HostObject} options */
  async resume(owner, options) {
    const persistence = this.loop.ctx.get('sessionPersistence')
    if (persistence === undefined) {
      throw new Error('cannot resume: session persistence is not configured')
    }
    return this.track(this.#loadAndLaunch(owner, options, persistence))
  }

  /**
   * Make `close` wait for work that may yet produce an agent.
   * @template T
   * @param {Promise<T>} work
   */
  track(work) {
    /** @type {Promise<unknown>} */
    const settled = work.then(ignore, ignore).then(() => this.#starting.delete(settled))
    this.#starting.add(settled)
    return work
  }

  async close() {
    this.#closing.abort(new Error(INACTIVE))
    const disposals = [...this.lifecycles].map((lifecycle) => lifecycle.dispose())
    const outcomes = await Promise.allSettled([...disposals, ...this.#starting])
    const failures = outcomes.flatMap((each) => (each.status === 'rejected' ? [each.reason] : []))
    throwAll(failures, 'agent loop disposal failed')
  }

  /** @param {string} id @param {HostObject} options */
  #prepare(id, options) {
    return SessionPreparation.create(this.loop.ctx.sessions.prepare(id, options))
  }

  /** @param {Context} owner @param {HostObject} options @param {HostObject} preparation */
  async #storeAndLaunch(owner, options, preparation) {
    try {
      const { session } = preparation
      const { inheritedEventCount } = session
      const { signal } = options
      const persistence = this.loop.ctx.get('sessionPersistence')
      const create = () => persistence?.create(session.header, { inheritedEventCount, signal })
      const handle = await acquire(create, session.id, signal)
      return await this.#launch(owner, options, new StoredSession(session, handle, 0), 'startup')
    } finally {
      preparation[Symbol.dispose]()
    }
  }

  /** @param {Context} owner @param {HostObject} options @param {HostObject} persistence */
  async #loadAndLaunch(owner, options, persistence) {
    const id = options.resumeSessionId
    const owned = new AbortController()
    const forgetOwner = owner.effect(
      () => () => owned.abort(ownerGone(id)),
      `gungnirLoop.load(${id})`,
    )
    const signal = AbortSignal.any([options.signal, owned.signal, this.signal].filter(Boolean))
    let handle, preparation, stored
    try {
      try {
        handle = await acquire(() => persistence.open(id, 'write', { signal }), id, signal)
        const { events, eventState } = await handle.read(0, undefined, { signal })
        signal.throwIfAborted()
        const repairs = interruptedTurnClosers(events)
        if (repairs.length > 0) await handle.append(repairs)
        const seed = events.concat(repairs)
        const { header, inheritedEventCount } = handle
        const meta = structuredClone(header)
        preparation = this.#prepare(id, { seed, meta, inheritedEventCount, eventState })
        stored = new StoredSession(preparation.session, handle, seed.length)
        await stored.catchUp()
      } catch (error) {
        await handle?.close().catch(ignore)
        throw error
      } finally {
        await forgetOwner()
      }
      return await this.#launch(owner, options, stored, 'resume')
    } finally {
      preparation?.[Symbol.dispose]()
    }
  }

  /**
   * @param {Context} owner
   * @param {HostObject} options
   * @param {StoredSession} stored
   * @param {'startup' | 'resume'} source
   */
  async #launch(owner, options, stored, source) {
    let lifecycle
    try {
      lifecycle = new Lifecycle(this, owner, options, stored)
    } catch (error) {
      await stored.close()?.catch(ignore)
      throw error
    }
    return lifecycle.start(options.setup, source)
  }
}

/** A session with the one write handle that persistence, if there is any, grants for it. */
export class StoredSession {
  /** @param {HostObject} session @param {HostObject | undefined} handle @param {number} length */
  constructor(session, handle, length) {
    this.session = session
    this.handle = handle
    this.length = length
  }

  /** Events appended before publication reach no listener, so nothing else would store them. */
  async catchUp() {
    const unstored = this.session.snapshotEvents(this.length)
    if (unstored.length > 0) await this.handle?.append(unstored)
    this.length += unstored.length
  }

  /** @returns {Promise<void> | undefined} */
  close() {
    return this.handle?.close()
  }
}

/**
 * Open a write handle. One that arrives after the abort is closed, or it would lock the session.
 * @param {() => Promise<HostObject>} open
 * @param {string} id
 * @param {AbortSignal} [signal]
 */
async function acquire(open, id, signal) {
  if (signal === undefined) return open()
  if (signal.aborted) throw creationAborted(id, signal.reason)
  const opening = Promise.resolve().then(open)
  try {
    return await unlessAborted(opening, signal, (reason) => creationAborted(id, reason))
  } catch (error) {
    opening.then((late) => late?.close()).catch(ignore)
    throw error
  }
}
