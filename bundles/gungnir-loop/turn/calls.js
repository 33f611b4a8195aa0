// One reply's tool calls. Python says when each starts; results are logged in the model's order.
import { createToolResultMessage } from '@deepseek-ai/dsh-llm'
import { TOOL_ABORTED_BEFORE_DISPATCH, TOOL_RUNTIME_SCHEDULER } from '@deepseek-ai/dsh-tools'

const NEVER_STARTED = {
  content: [{ type: 'text', text: 'Error: tool call aborted before dispatch' }],
  isError: true,
  error: { info: { name: 'AbortError', code: TOOL_ABORTED_BEFORE_DISPATCH } },
}

/** Text that is no JSON goes to the tool as it is, whose validation then tells the model. */
function parsed(/** @type {string} */ text) {
  try {
    return JSON.parse(text || '{}')
  } catch {
    return text
  }
}

/** @typedef {{block: HostObject, input: HostObject, seq?: number, outcome?: HostObject}} Call */

/**
 * A call moves from `waiting` to `unanswered`, and is in the `pool` too while its tool runs.
 * The awaits of nothing let a listener that defers by microtasks act where it does under the stock driver.
 */
export class Calls {
  concluded = false
  /** The running calls are parallel-safe. */
  shared = false
  #step
  #tools
  /** @type {Call[]} */
  #waiting
  /** @type {Call[]} */
  #unanswered = []
  /** Each resolves to a function that takes it out. @type {Set<Promise<() => void>>} */
  #pool = new Set()
  #poolSize = 0
  /** Holds the first failure of the scheduler or the log. After it nothing starts or is logged. */
  #fault = new AbortController()

  /** @param {import('./step.js').Step} step @param {HostObject[]} blocks */
  constructor(step, blocks) {
    const { agent, signal, loop } = step.turn
    this.#step = step
    this.#tools = loop.ctx.tools
    this.count = blocks.length
    this.#waiting = blocks.map((block) => {
      const { id: callId, name, arguments: text } = block
      return { block, input: { callId, name, arguments: parsed(text), agent, signal } }
    })
  }

  get waiting() {
    return this.#waiting.length
  }

  get running() {
    return this.#pool.size
  }

  get hasRoom() {
    return this.running < this.#poolSize
  }

  /** Asked anew each time, since an earlier call may have changed the answer. */
  get nextIsParallel() {
    return this.#tools.executionMode(this.#waiting[0].input).kind === 'parallel'
  }

  /** Start the next call in an empty pool. */
  lead() {
    this.shared = this.nextIsParallel
    this.#poolSize = this.#step.turn.loop.settings.maxParallelToolCalls.get()
    return this.start()
  }

  start() {
    this.#step.turn.signal.throwIfAborted()
    const call = this.#waiting[0]
    return this.#advance(
      () => this.#scheduler.prepare(this.#logCall().input),
      (vetted) => (vetted.kind === 'dispatch' ? this.#run(call, vetted) : (call.outcome = vetted)),
    )
  }

  awaitOne() {
    return this.#advance(
      () => Promise.race(this.#pool),
      (leave) => leave(),
    )
  }

  /** After a cancel every call gets its own result. After a fault the step recovers the rest. */
  async abandon() {
    try {
      this.#fault.signal.throwIfAborted()
      while (this.running > 0) await this.awaitOne()
      if (this.#step.turn.signal.aborted && this.waiting === this.count) {
        this.#skip(this.nextIsParallel ? this.waiting : 1)
        await undefined
      }
      if (this.#step.turn.signal.aborted) this.#skip(this.waiting)
    } catch {
      await Promise.all(this.#pool)
    }
    await undefined
  }

  #skip(/** @type {number} */ count) {
    for (let left = count; left > 0; left--) {
      this.#logCall()
      this.#logResult(NEVER_STARTED)
    }
  }

  get #scheduler() {
    return this.#tools[TOOL_RUNTIME_SCHEDULER]
  }

  /** Wait for something, act on it, then answer the oldest calls as far as they have ended. */
  async #advance(/** @type {() => any} */ wait, /** @type {(awaited: any) => unknown} */ act) {
    const { signal } = this.#fault
    try {
      signal.throwIfAborted()
      const awaited = await wait()
      signal.throwIfAborted()
      act(awaited)
      while (this.#unanswered[0]?.outcome) {
        const { input, outcome } = this.#unanswered[0]
        const result =
          outcome.kind === 'post-result'
            ? await this.#scheduler.finalize(outcome.exec, outcome.result)
            : this.#scheduler.finish(outcome.exec, outcome.result)
        const { agent, watch } = this.#step.turn
        const shown = watch?.masks?.over(result) ?? result
        this.#logResult(shown)
        for (const added of result.additionalContexts ?? []) agent.inbox.append('next-step', added)
        this.concluded ||= result.concludesTurn === true
        watch?.saw(input, shown)
      }
    } catch (error) {
      this.#fault.abort(error)
    }
    if (this.#step.turn.signal.aborted) await undefined
    else if (this.running === 0 && this.waiting > 0) await Promise.resolve().then()
    signal.throwIfAborted()
  }

  /** @param {Call} call @param {HostObject} vetted */
  #run(call, { exec }) {
    const leave = () => void this.#pool.delete(running)
    const running = this.#scheduler.dispatch(exec).then(
      (/** @type {HostObject} */ outcome) => ((call.outcome = { ...outcome, exec }), leave),
      (/** @type {unknown} */ error) => (this.#fault.abort(error), leave),
    )
    this.#pool.add(running)
  }

  #logCall() {
    const [call] = this.#waiting
    const { id: callId, name, arguments: text } = call.block
    call.seq = this.#step.log('tool/call', { callId, name, arguments: text }).seq
    this.#unanswered.push(...this.#waiting.splice(0, 1))
    return call
  }

  /** For the oldest unanswered call. @param {HostObject} result */
  #logResult({ content, isError, error, meta }) {
    const [{ block, seq }] = this.#unanswered.splice(0, 1)
    const message = createToolResultMessage({ callId: block.id, content, isError })
    const data = {
      message,
      ...(error?.info && { error: error.info }),
      ...(meta !== undefined && { meta }),
    }
    this.#step.log('tool/result', data, { surfaceOp: 'append', sourceEventSeqs: [seq] })
  }
}
