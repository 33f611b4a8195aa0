// One open turn: runs the batches that Python sends, and leaves a whole log however it ends.
import { LlmError, errorChain } from '@deepseek-ai/dsh-llm'
import { CONDITIONS, HALT, OPERATIONS } from './operations.js'
import { showAsCommand, showAsReply } from './shown.js'
import { Step } from './step.js'
import { noticeMessage } from '../request/surface.js'

/** @typedef {{operations: HostObject[], answer: (value: unknown) => void}} Batch */
/**
 * @typedef {object} Ending
 * @property {HostObject} reason
 * @property {boolean} [carryOn]
 * @property {number} [expectWakeMs]
 * @property {any} [notice]
 * @property {import('./shown.js').Shown} [shown]
 */

const ACP_BUNDLE = '@deepseek-ai/dsh-acp-app'

export class Turn {
  /** Another turn follows at once. */
  carriesOn = false
  /** @type {Ending | undefined} */
  ending
  /** @type {import('./watch.js').Watch | undefined} */
  watch
  /** The last step's tools asked to end the turn. */
  concluded = false
  #abort
  /** @type {Step | undefined} */
  #step
  /** @type {{error: unknown} | undefined} */
  #fault
  /** @type {Batch | undefined} */
  #batch
  /** @type {(() => void) | undefined} */
  #stir

  /**
   * @param {Loop} loop
   * @param {import('../agents/agent.js').Agent} agent
   * @param {Attachment} attachment
   * @param {AbortController} abort
   */
  constructor(loop, agent, attachment, abort) {
    this.loop = loop
    this.agent = agent
    this.attachment = attachment
    this.number = attachment.turn + 1
    this.signal = abort.signal
    this.#abort = abort
  }

  get step() {
    return /** @type {Step} */ (this.#step)
  }

  get #stepsBegun() {
    return this.#step === undefined ? 0 : this.#step.number - (this.#step.begun ? 0 : 1)
  }

  get expectWakeMs() {
    return this.ending?.expectWakeMs
  }

  /**
   * Never rejects. Up to its first await it runs inside the consumer's `followup()` call.
   * @param {() => void} renew Called in the tick of `turn/end` if another turn follows.
   */
  async run(renew) {
    if (this.signal.aborted || !this.#log('turn/start')) return
    this.attachment.turn = this.number
    let ending
    try {
      this.claim('next-turn')
      // Awaited here and not in a callee, so that the turn ends in the tick of `closeTurn`.
      const serving = this.#serve()
      let next = serving.next()
      while (!next.done) next = serving.next(await next.value)
      ending = next.value
    } catch (error) {
      // Plugins count on microtasks: under the stock driver an open step or a failed claim takes one.
      if (this.#step?.open ?? !this.signal.aborted) await undefined
      const draining = this.#step?.drain()
      if (draining) await draining
      ending = this.#unwind(error)
    }
    this.watch?.stop()
    const { shown } = ending
    if (shown?.asReply) this.#try(() => showAsReply(this, this.#stepsBegun + 1, shown))
    const closed = this.#close(ending)
    if (shown && !shown.asReply) this.#try(() => showAsCommand(this.agent.session, shown))
    this.loop.link.closed(this, ending.reason)
    this.carriesOn = closed && ending.carryOn === true && this.agent.inbox.hasPending
    if (this.carriesOn) renew()
  }

  /** @param {import('../agents/inbox.js').Queue} target */
  claim(target) {
    this.signal.throwIfAborted()
    this.#step = new Step(this, this.#stepsBegun + 1, target)
  }

  /** @param {Batch} batch */
  accept(batch) {
    this.#batch = batch
    this.#stir?.()
  }

  /** End the turn now, cutting short whatever runs. @param {Ending} ending */
  interrupt(ending) {
    if (this.signal.aborted || this.ending) return
    this.ending = ending
    this.#abort.abort({ kind: 'hook', reason: 'gungnir' })
  }

  /** End the turn now because the driver is gone or broken. @param {unknown} error */
  fail(error) {
    if (this.signal.aborted || this.ending) return
    this.#fault = { error }
    this.#abort.abort({ kind: 'hook', reason: 'gungnir' })
  }

  /** Yields what it must wait for. @returns {Generator<Promise<unknown>, Ending>} */
  *#serve() {
    this.signal.addEventListener('abort', () => this.#stir?.(), { once: true })
    this.loop.link.opened(this)
    for (;;) {
      while (!this.#batch && !this.signal.aborted) {
        yield new Promise((resolve) => (this.#stir = () => resolve(undefined)))
      }
      this.signal.throwIfAborted()
      const { operations, answer } = /** @type {Batch} */ (this.#batch)
      this.#batch = undefined
      let value
      for (const operation of operations) {
        const { op, when = [], repeat } = operation
        // No await comes between a test and its act, or between two synchronous operations.
        while (when.every((/** @type {string} */ name) => CONDITIONS[name](this))) {
          value = OPERATIONS[op](this, operation)
          if (value instanceof Promise) value = yield value
          if (this.ending && !this.step.open) return this.ending
          if (!repeat) break
        }
        if (value === HALT) break
      }
      answer(value === HALT ? null : value)
    }
  }

  /**
   * Needs no Python, so a cancel is as quick as the stock driver's and a dead sidecar is survived.
   * @param {unknown} error
   * @returns {Ending}
   */
  #unwind(error) {
    try {
      this.#step?.abandon()
    } catch (cause) {
      error = new AggregateError([error, cause], 'The step failed and could not be closed')
    }
    if (this.ending) return this.ending
    if (this.signal.aborted && !this.#fault) {
      // Only these fields: fetch writes a stack onto the cause, which the log would refuse.
      const { kind, reason } = this.signal.reason
      return { reason: { kind: 'aborted', reason: kind === 'hook' ? { kind, reason } : { kind } } }
    }
    const cause = /** @type {any} */ (this.#fault?.error ?? error)
    this.#report(cause)
    const failure =
      cause instanceof LlmError ? cause.failure : { message: errorChain(cause), code: 'UNKNOWN' }
    return { reason: { kind: 'error', error: failure } }
  }

  /**
   * Consumers show nothing for a blocked turn, so a notice goes to the log and to `agent/error`.
   * @param {Ending} ending
   */
  #close({ reason, notice }) {
    if (notice === undefined) return this.#log('turn/end', { reason })
    const { session } = this.agent
    this.#try(() => session.append('user/message', noticeMessage(notice), { surfaceOp: 'append' }))
    // Consumers forget an error at the next `turn/end`. ACP would then say `end_turn`, as if all
    // were well; the others would drop the model's last words if the error came after.
    const last = this.loop.ctx.get('profileContext').startedBundles.includes(ACP_BUNDLE)
    if (!last) this.#report(new Error(notice.text))
    const closed = this.#log('turn/end', { reason })
    if (last) this.#report(new Error(notice.text))
    return closed
  }

  /** @param {string} type @param {object} [data] */
  #log(type, data) {
    return this.#try(() => this.agent.session.append(type, { turn: this.number, ...data }))
  }

  /** @param {() => unknown} write */
  #try(write) {
    try {
      write()
      return true
    } catch (error) {
      this.#report(error)
      return false
    }
  }

  /** @param {unknown} error */
  #report(error) {
    const position = { turn: this.attachment.turn, step: this.#stepsBegun }
    this.agent.dispatch.emit('agent/error', { ...position, error })
  }
}
