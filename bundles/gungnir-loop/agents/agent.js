// The agent as consumers see it. Each of its methods is a cue for the table in `phases.js`.
import { agentEvents } from '@deepseek-ai/dsh-agent'
import { createScope } from '@deepseek-ai/dsh-scope'
import { Surface } from '../request/surface.js'
import { Turn } from '../turn/turn.js'
import { Inbox } from './inbox.js'
import { PHASES } from './phases.js'

export class Agent {
  #loop
  #phase = PHASES.idle
  /** Of the turn or job under way. @type {AbortController | undefined} */
  #abort
  /** What `whenIdle` waits for. @type {Promise<unknown> | undefined} */
  #work
  #stopExpecting = () => {}
  /** @type {Attachment} */
  #attachment

  /** @param {Loop} loop @param {HostObject} session @param {HostObject} request */
  constructor(loop, session, { agentOptions = {}, parentAgent }) {
    this.#loop = loop
    this.id = session.id
    this.session = session
    this.options = agentOptions
    /** @type {string} */
    this.rootId = parentAgent?.rootId ?? this.id
    this.dispatch = agentEvents(loop.ctx, this)
    this.scope = createScope(loop.scopes, this)
    this.ctx = this.scope.ctx
    this.inbox = new Inbox(this)
    const turn = loop.ctx.sessionProjections.stateOf(session, 'turnBoundary').lastTurn
    this.#attachment = { surface: new Surface(session), turn, attempts: 0, revision: 0, mode: null }
  }

  get status() {
    return this.#phase.status
  }

  /** @param {HostObject} message @param {import('./inbox.js').Queue} target @param {boolean} wakes */
  send(message, target, wakes) {
    const late = wakes && this.#phase.aborted // before the inbox's listeners can cancel
    this.inbox.append(late ? 'next-turn' : target, message)
    if (wakes) this.#cue(late ? 'lateWake' : 'wake')
  }

  followup(/** @type {HostObject} */ message) {
    this.send(message, 'next-turn', true)
  }

  steer(/** @type {HostObject} */ message) {
    this.send(message, 'next-step', true)
  }

  inject(/** @type {HostObject} */ message) {
    this.send(message, 'next-step', false)
  }

  /** @param {HostObject} cause @param {{keepInbox?: boolean}} [options] */
  cancel(cause, { keepInbox } = {}) {
    this.#stopExpecting()
    if (!keepInbox) {
      this.inbox.clear()
      this.#cue('clear')
    }
    this.#abort?.abort(cause)
  }

  async whenIdle() {
    for (let awaited; awaited !== this.#work;) await (awaited = this.#work)
  }

  /** @template T @param {(signal: AbortSignal) => T | Promise<T>} job */
  runMaintenance(job) {
    if (this.#phase !== PHASES.idle) throw new Error(`agent "${this.id}" already has active work`)
    this.#cue('job')
    const done = this.#holdIdle()
    return (async () => {
      try {
        return await job(this.#newAbort().signal)
      } finally {
        this.#cue('finish')
        done.resolve(undefined)
      }
    })()
  }

  /** The one place where the phase changes. @param {import('./phases.js').Cue} cue */
  #cue(cue) {
    const from = this.#phase
    const name = from.next[cue]
    if (name === undefined) return
    const { status } = (this.#phase = PHASES[name])
    if (cue === 'finish') this.#abort = undefined
    if (status === 'running' && from.status === 'idle') return this.#startTurns()
    if (status !== from.status) this.dispatch.emit('agent/status', { status })
    if (cue === 'finish' && from.owesWake && this.inbox.hasPending) this.#cue('wake')
  }

  #startTurns() {
    this.#stopExpecting()
    const done = this.#holdIdle()
    const abort = this.#newAbort()
    this.dispatch.emit('agent/status', { status: 'running' })
    // One boundary for all the turns: the host refuses new ones once it is shutting down.
    const { agents } = this.#loop.ctx
    agents.withInitiator(this, () => this.#takeTurns(abort)).then(done.resolve, done.reject)
  }

  /** @param {AbortController} abort */
  async #takeTurns(abort) {
    let turn
    do {
      turn = new Turn(this.#loop, this, this.#attachment, abort)
      await turn.run(() => {
        this.#cue('carryOn')
        abort = this.#newAbort()
      })
    } while (turn.carriesOn)
    if (turn.expectWakeMs && !abort.signal.aborted) this.#expectWake(turn.expectWakeMs)
    this.#cue('finish')
  }

  /** A turn can abort itself, so the cue comes from the signal and not from `cancel`. */
  #newAbort() {
    const { signal } = (this.#abort = new AbortController())
    signal.addEventListener('abort', () =>
      this.#cue(signal.reason?.kind === 'disposed' ? 'dispose' : 'cancel'),
    )
    return this.#abort
  }

  #holdIdle() {
    const done = Promise.withResolvers()
    this.#work = done.promise
    return done
  }

  /** Keep `whenIdle` waiting for the next turn, and open one if nobody else does. */
  #expectWake(/** @type {number} */ ms) {
    const done = this.#holdIdle()
    const due = () => (this.#phase === PHASES.idle ? this.#cue('wake') : timer.refresh())
    const timer = setTimeout(due, ms)
    this.#stopExpecting = () => {
      clearTimeout(timer)
      done.resolve(undefined)
    }
  }
}
