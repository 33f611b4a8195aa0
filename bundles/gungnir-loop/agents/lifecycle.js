// Takes one agent through `stages.js`. Its caller, its owner and the driver can each end it.
import { unlessAborted } from '../turn/abort.js'
import { CLOSING, LAUNCHING, LOADING } from './stages.js'

const UNLOADED = 'agent loop is not active'
/** Microtasks by which a turn that the set-up queued must be ahead, to equal the stock driver. */
const HEAD_START = { startup: 2, resume: 3 }
const ignore = () => {}

export class Lifecycle {
  /** What the stages have got so far. @type {HostObject} */
  session
  /** The session's one write handle, if the host has a storage. @type {HostObject} */
  log
  /** How many events that holds. */
  stored = 0
  /** @type {HostObject} */
  agent
  /** @type {(() => void)[]} */
  withdrawals = []
  /** While listeners are being told of the agent, closing waits. @type {Promise<unknown> | undefined} */
  publication
  /** Whether `open` has succeeded. */
  isOpen = false
  #owner
  #ended = new AbortController()
  /** Aborts when the agent is no longer wanted. */
  signal = this.#ended.signal
  #gone = Promise.withResolvers()
  /** @type {Promise<void> | undefined} */
  #closing
  /** @type {(() => void) | undefined} */
  #leaveOwner

  /** @param {Loop} loop @param {Context} owner @param {'startup' | 'resume'} source @param {HostObject} request */
  constructor(loop, owner, source, request) {
    this.loop = loop
    this.#owner = owner
    this.source = source
    this.request = request
    this.id = source === 'resume' ? request.resumeSessionId : request.sessionId
  }

  /** Publish the agent, or leave no trace of it. */
  async open() {
    const { signal: caller } = this.request
    const giveUp = () => this.#ended.abort(this.#asError(caller.reason))
    if (caller?.aborted) giveUp()
    caller?.addEventListener('abort', giveUp, { signal: this.signal })
    this.loop.lifecycles.add(this)
    const launch = () => this.agent.runMaintenance(() => this.#launch())
    try {
      await this.#run([...LOADING[this.source], launch])
    } catch (error) {
      await this.#close().catch(ignore)
      throw error
    }
    this.isOpen = true
    for (let left = HEAD_START[this.source]; left > 0; left--) await undefined
    return { agent: this.agent, dispose: () => this.#close() }
  }

  /** For the driver's unloading. Settles when nothing of the agent is left. */
  unload() {
    return this.#end(UNLOADED) ?? this.#gone.promise
  }

  throwIfUnloading() {
    if (!this.loop.active()) throw new Error(UNLOADED)
  }

  watchOwner() {
    const why = `agent "${this.id}" setup aborted: owner disposed during setup`
    const ended = () => (this.loop.lifecycles.has(this) ? this.#end(why) : undefined)
    this.#owner.fiber.assertActive()
    this.#leaveOwner ??= this.#owner.effect(() => ended, `gungnirLoop.agent(${this.id})`)
  }

  /** @template T @param {() => T | Promise<T>} work @param {AbortSignal} signal */
  unlessEnded(work, signal) {
    if (signal.aborted) throw this.#asError(signal.reason)
    return unlessAborted(work(), signal, (reason) => this.#asError(reason))
  }

  /** A handle that comes too late is closed, or it would lock the session. */
  async takeLog(/** @type {() => HostObject} */ open, signal = new AbortController().signal) {
    /** @type {HostObject} */
    let opening
    try {
      this.log = await this.unlessEnded(() => (opening = open()), signal)
    } catch (error) {
      opening?.then((/** @type {HostObject} */ late) => late.close()).catch(ignore)
      throw error
    }
  }

  /** @param {import('./stages.js').Stage[]} stages */
  async #run(stages) {
    let given
    for (const stage of stages) {
      given = stage(this, given)
      if (given instanceof Promise) given = await given
    }
  }

  async #launch() {
    try {
      await this.#run(LAUNCHING)
    } catch (error) {
      this.agent.cancel({ kind: 'disposed' }, { keepInbox: true }) // so that no turn follows the job
      throw error
    }
  }

  /** While there is no agent, `open` notices the signal and closes by itself. */
  #end(/** @type {string} */ why) {
    this.#ended.abort(new Error(why))
    return this.agent && this.#close()
  }

  #close() {
    return (this.#closing ??= this.#runClosing())
  }

  async #runClosing() {
    const disposed = `agent "${this.id}" lifecycle disposed`
    this.#ended.abort(new Error(this.loop.active() ? disposed : UNLOADED))
    if (this.publication) await this.publication
    const failures = []
    for (const stage of CLOSING) {
      try {
        const working = stage(this)
        if (working) await working
      } catch (error) {
        failures.push(error)
      }
    }
    this.loop.lifecycles.delete(this)
    this.#leaveOwner?.()
    this.#gone.resolve(undefined)
    if (failures.length > 1)
      throw new AggregateError(failures, `agent "${this.id}" disposal failed`)
    if (failures.length > 0) throw failures[0]
  }

  #asError(/** @type {unknown} */ cause) {
    return cause instanceof Error
      ? cause
      : new Error(`agent "${this.id}" creation aborted`, { cause })
  }
}
