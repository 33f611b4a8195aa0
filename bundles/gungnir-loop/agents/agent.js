// The agent as consumers see it. Its surface is synchronous, so it cannot live in Python.
import { agentEvents } from '@deepseek-ai/dsh-agent'
import { createScope } from '@deepseek-ai/dsh-scope'
import { Inbox } from './inbox.js'
import { Surface } from '../request/surface.js'
import { Turn } from '../turn/turn.js'

/** A run of turns, or one piece of maintenance. */
class Activity {
  abort = new AbortController()
  /** A wake-up came that this activity will not serve. */
  wakeOwed = false

  /** @param {'running' | 'idle'} status */
  constructor(status) {
    this.status = status
  }

  get disposed() {
    return this.abort.signal.reason?.kind === 'disposed'
  }
}

export class Agent {
  #loop
  /** @type {Activity | undefined} */
  #activity
  /** @type {Promise<unknown>} */
  #busy = Promise.resolve()
  /** @type {(() => void) | undefined} */
  #stopExpecting
  /** @type {Attachment} */
  #attachment

  /** @param {Loop} loop @param {HostObject} session @param {HostObject} options @param {Agent} [parent] */
  constructor(loop, session, options, parent) {
    this.#loop = loop
    this.id = session.id
    this.session = session
    this.options = options
    /** @type {string} */
    this.rootId = parent?.rootId ?? this.id
    this.dispatch = agentEvents(loop.ctx, this)
    this.scope = createScope(loop.ctx, this)
    this.ctx = this.scope.ctx
    this.inbox = new Inbox(this.ctx.sessionProjections, session, this.dispatch)
    this.#attachment = {
      surface: new Surface(session),
      turn: loop.ctx.sessionProjections.stateOf(session, 'turnBoundary').lastTurn,
      attempts: 0,
      revision: 0,
      mode: null,
    }
  }

  get status() {
    return this.#activity?.status ?? 'idle'
  }

  /** @param {HostObject} message @param {import('./inbox.js').Queue} target @param {boolean} wakeup */
  send(message, target, wakeup) {
    // Read first: a listener of the splice may cancel, and that must not reclassify this message.
    const afterCancel = wakeup && this.#activity?.abort.signal.aborted === true
    this.inbox.append(afterCancel ? 'next-turn' : target, message)
    if (!wakeup) return
    const activity = this.#activity
    if (activity === undefined) this.#wake()
    else if (!activity.disposed && (afterCancel || activity.status === 'idle')) {
      activity.wakeOwed = true
    }
  }

  /** @param {HostObject} message */
  followup(message) {
    this.send(message, 'next-turn', true)
  }

  /** @param {HostObject} message */
  steer(message) {
    this.send(message, 'next-step', true)
  }

  /** @param {HostObject} message */
  inject(message) {
    this.send(message, 'next-step', false)
  }

  /** @param {HostObject} cause @param {{keepInbox?: boolean}} [options] */
  cancel(cause, { keepInbox } = {}) {
    this.#stopExpecting?.()
    if (!keepInbox) {
      this.inbox.clear()
      if (this.#activity) this.#activity.wakeOwed = false
    }
    this.#activity?.abort.abort(cause)
  }

  async whenIdle() {
    for (let awaited; awaited !== this.#busy;) await (awaited = this.#busy)
  }

  /**
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} job
   */
  runMaintenance(job) {
    if (this.#activity) throw new Error(`agent "${this.id}" already has active work`)
    const activity = (this.#activity = new Activity('idle'))
    const { promise, resolve } = Promise.withResolvers()
    this.#busy = promise
    const maintain = async () => {
      try {
        return await job(activity.abort.signal)
      } finally {
        this.#activity = undefined
        if (!activity.disposed) this.#payWake(activity)
        resolve(undefined)
      }
    }
    return maintain()
  }

  #wake() {
    this.#stopExpecting?.()
    const { promise, resolve, reject } = Promise.withResolvers()
    this.#busy = promise
    const activity = (this.#activity = new Activity('running'))
    this.dispatch.emit('agent/status', { status: 'running' })
    // One boundary for the whole activity: the host refuses new ones once it is shutting down.
    this.#loop.ctx.agents.withInitiator(this, () => this.#drive(activity)).then(resolve, reject)
  }

  /** @param {Activity} activity */
  async #drive(activity) {
    let turn
    do {
      turn = new Turn(this.#loop, this, this.#attachment, activity.abort)
      await turn.run(() => {
        activity.abort = new AbortController()
        activity.wakeOwed = false
      })
    } while (turn.carriesOn)
    this.#activity = undefined
    if (turn.expectWakeMs && !activity.abort.signal.aborted) this.#expectWake(turn.expectWakeMs)
    this.dispatch.emit('agent/status', { status: 'idle' })
    this.#payWake(activity)
  }

  /** @param {Activity} activity */
  #payWake(activity) {
    if (activity.wakeOwed && !this.#activity && this.inbox.hasPending) this.#wake()
  }

  /**
   * Be idle, but keep `whenIdle` waiting for the next turn; open one if nobody else does.
   * @param {number} ms
   */
  #expectWake(ms) {
    const { promise, resolve } = Promise.withResolvers()
    const timer = setTimeout(() => (this.#activity ? timer.refresh() : this.#wake()), ms)
    this.#busy = promise
    this.#stopExpecting = () => {
      this.#stopExpecting = undefined
      clearTimeout(timer)
      resolve(undefined)
    }
  }
}
