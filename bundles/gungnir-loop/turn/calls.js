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

/** @typedef {{input: HostObject, block: HostObject, seq?: number, outcome?: HostObject}} Call */

export class Calls {
  concluded = false
  /** The running calls are parallel-safe. */
  shared = false
  #step
  #tools
  /** @type {Call[]} */
  #calls
  #started = 0
  #logged = 0
  #poolSize = 0
  /** @type {Map<Call, Promise<Call>>} */
  #running = new Map()
  /** @type {{error: unknown} | undefined} */
  #broken

  /** @param {import('./step.js').Step} step @param {HostObject[]} blocks */
  constructor(step, blocks) {
    const { agent, signal, loop } = step.turn
    this.#step = step
    this.#tools = loop.ctx.tools
    this.#calls = blocks.map((block) => ({
      block,
      input: {
        callId: block.id,
        name: block.name,
        arguments: parsed(block.arguments),
        agent,
        signal,
      },
    }))
  }

  get count() {
    return this.#calls.length
  }

  get waiting() {
    return this.count - this.#started
  }

  get running() {
    return this.#running.size
  }

  get hasRoom() {
    return this.running < this.#poolSize
  }

  /** Asked anew each time, since an earlier call may have changed the answer. */
  get nextIsParallel() {
    return this.#tools.executionMode(this.#calls[this.#started].input).kind === 'parallel'
  }

  /** Start the next call in an empty pool. */
  lead() {
    this.shared = this.nextIsParallel
    this.#poolSize = this.#step.turn.loop.settings.maxParallelToolCalls.get()
    return this.start()
  }

  start() {
    this.#step.turn.signal.throwIfAborted()
    return this.#guarded(async () => {
      const call = this.#logCall()
      const scheduler = this.#tools[TOOL_RUNTIME_SCHEDULER]
      const prepared = await scheduler.prepare(call.input)
      this.#throwIfBroken()
      if (prepared.kind === 'dispatch') {
        const running = scheduler.dispatch(prepared.exec).then(
          (/** @type {HostObject} */ outcome) =>
            (call.outcome = { ...outcome, exec: prepared.exec }),
          (/** @type {unknown} */ error) => (this.#broken ??= { error }),
        )
        this.#running.set(
          call,
          running.then(() => call),
        )
      } else call.outcome = prepared
    })
  }

  awaitOne() {
    return this.#guarded(async () => {
      this.#running.delete(await Promise.race(this.#running.values()))
    })
  }

  /** After a cancel every call gets its own result. After a fault the step recovers the rest. */
  async abandon() {
    try {
      this.#throwIfBroken()
      while (this.running > 0) await this.awaitOne()
      while (this.waiting > 0 && this.#step.turn.signal.aborted) {
        this.#logResult(this.#logCall(), NEVER_STARTED)
      }
    } catch {
      await Promise.all(this.#running.values())
    }
  }

  /** Act, then log the results that are ready. One throw breaks the whole batch. */
  async #guarded(/** @type {() => Promise<void>} */ act) {
    try {
      await act()
      this.#throwIfBroken()
      for (let call; (call = this.#calls[this.#logged])?.outcome; this.#logged++) {
        const { kind, exec, result: raw } = call.outcome
        const scheduler = this.#tools[TOOL_RUNTIME_SCHEDULER]
        const result =
          kind === 'post-result' ? await scheduler.finalize(exec, raw) : scheduler.finish(exec, raw)
        this.#logResult(call, result)
        const { agent, watch } = this.#step.turn
        for (const context of result.additionalContexts ?? [])
          agent.inbox.append('next-step', context)
        this.concluded ||= result.concludesTurn === true
        watch?.saw(call.input, result)
      }
    } catch (error) {
      this.#broken ??= { error }
    }
    this.#throwIfBroken()
  }

  #throwIfBroken() {
    if (this.#broken) throw this.#broken.error
  }

  #logCall() {
    const call = this.#calls[this.#started]
    const { id: callId, name, arguments: text } = call.block
    call.seq = this.#step.log('tool/call', { callId, name, arguments: text }).seq
    this.#started++
    return call
  }

  /** @param {Call} call @param {HostObject} result */
  #logResult({ block, seq }, { content, isError, error, meta }) {
    const message = createToolResultMessage({ callId: block.id, content, isError })
    const data = {
      message,
      ...(error?.info && { error: error.info }),
      ...(meta !== undefined && { meta }),
    }
    this.#step.log('tool/result', data, { surfaceOp: 'append', sourceEventSeqs: [seq] })
  }
}
