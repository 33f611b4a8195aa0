// One try at a reply. Chunks stay here: listeners get frames, and Python gets a summary.
import {
  AssistantStreamAccumulator,
  BlockAssembler,
  LlmError,
  createAssistantMessage,
} from '@deepseek-ai/dsh-llm'
import { Calls } from '../turn/calls.js'
import { Inspection } from './inspection.js'

// Consumers see this text in `turn/end`, so it is the host's own.
const BOTH_FAILED = 'Assistant stream failed and its durable settlement was rejected'

export class Attempt {
  #step
  #request
  #id
  #record = new AssistantStreamAccumulator()
  #assembler = new BlockAssembler()
  #chunks = 0
  #live = false
  /** @type {string | null} */
  #stopMarker = null
  #text = ''
  #retry = false
  /** @type {Inspection | undefined} */
  #inspection
  failed = false
  /** A failed stream may give no details. @type {HostObject | undefined} */
  failure

  /** @param {import('../turn/step.js').Step} step @param {import('./request.js').Request} request */
  constructor(step, request) {
    this.#step = step
    this.#request = request
    this.#id = ''
  }

  /**
   * @param {string[]} [stopMarkers] If given, a stream that ends with any other has failed.
   * @param {import('./repetition.js').Rule} [repetition] If given, the try is inspected.
   */
  stream(stopMarkers, repetition) {
    if (!repetition) return this.#start(stopMarkers)
    this.#inspection = new Inspection(repetition)
    return this.#inspection.around(() => this.#start(stopMarkers))
  }

  /** @param {string[]} [stopMarkers] */
  #start(stopMarkers) {
    const { agent, attachment, signal } = this.#step.turn
    const send = this.#request.sender()
    this.#id = `${agent.id}:${++attachment.attempts}` // used up even if the request cannot leave
    const chunks = send()
    signal.throwIfAborted()
    return this.#read(chunks, stopMarkers)
  }

  /** @param {AsyncIterable<HostObject>} chunks @param {string[]} [stopMarkers] */
  async #read(chunks, stopMarkers) {
    const { signal, watch } = this.#step.turn
    this.#live = true
    this.#frame('start', this.#step.position)
    try {
      for await (const received of chunks) {
        signal.throwIfAborted()
        const { time, chunk } = this.#record.push({ time: Date.now(), chunk: received })
        this.#assembler.push(chunk)
        if (chunk.type === 'finish') this.#stopMarker = chunk.reason.kind
        if (chunk.text || chunk.argumentsDelta || chunk.block) watch?.stir()
        this.#frame('chunk', { index: this.#chunks++, time, chunk })
        if (this.#inspection?.cutsAt(chunk)) break
      }
      signal.throwIfAborted()
    } catch (error) {
      this.#logBroken(error)
      throw error
    }
    const { kind, failure } = this.#assembler.finish
    const found = this.#inspection?.judge({ kind, failure })
    this.failed = kind === 'error' || kind === 'aborted' || found !== undefined
    if (this.failed) this.failure = found ?? failure
    else if (stopMarkers && !stopMarkers.includes(this.#stopMarker ?? '')) {
      const marker = this.#stopMarker
        ? `the unknown stop marker "${this.#stopMarker}"`
        : 'no stop marker'
      this.failed = true
      if (this.#inspection) this.#inspection.flaw = 'no-stop-marker'
      this.failure = { message: `the model's stream ended with ${marker}`, code: 'STREAM_CLOSED' }
    }
  }

  /** @param {unknown} cause */
  #logBroken(cause) {
    try {
      const spoken = this.#step.turn.signal.aborted ? this.#assembler.interruptedBlocks() : []
      if (spoken.length > 0) this.#logMessage(spoken, { interrupted: true })
      else this.logAttempt()
    } catch (error) {
      throw new AggregateError([cause, error], BOTH_FAILED, { cause })
    }
  }

  logAttempt() {
    this.#settle('assistant/attempt', {})
  }

  logReply() {
    const { content } = this.#logMessage(this.#assembler.blocks(), {})
    const ofType = (/** @type {string} */ type) =>
      content.filter((/** @type {HostObject} */ block) => block.type === type)
    const calls = ofType('tool-call')
    if (calls.length > 0) this.#step.calls = new Calls(this.#step, calls)
    else
      this.#text = ofType('text')
        .map((/** @type {HostObject} */ { text }) => text)
        .join('')
  }

  /**
   * @param {boolean} [withPolicy] Without it the host's own back-off stays out.
   * @param {string} [code] In place of the failure's own.
   */
  async offerRetry(withPolicy = true, code) {
    if (code) this.failure = { ...this.failure, code }
    const { agent, signal } = this.#step.turn
    const { provider } = this.#request.config
    const retryPolicy = withPolicy ? this.#request.call?.retryPolicy : undefined
    const payload = { ...this.#step.position, provider, failure: this.failure, retryPolicy, signal }
    const action = await agent.dispatch.waterfall('agent/request-error', payload, async () => {})
    signal.throwIfAborted()
    this.#retry = action?.kind === 'retry'
  }

  /** @param {string} [message] In place of the failure's own. */
  raiseFailure(message) {
    throw new LlmError(message ?? this.failure.message, this.failure.code, this.failure)
  }

  /** Mirrors `Reply` in Python. */
  summary() {
    const { calls } = this.#step
    return {
      failure: this.failed ? (this.failure?.message ?? 'the stream failed') : null,
      retry: this.#retry,
      cutOff: this.#stopMarker === 'max-tokens',
      text: this.#text,
      calls: calls?.count ?? 0,
      callsWaiting: calls?.waiting ?? 0,
      usage: this.#assembler.usage ?? {},
      ...this.#inspection?.summary(this.#request, this.failure),
    }
  }

  abandon() {
    if (this.#live) this.#end({ kind: 'abandoned' })
  }

  /** @param {HostObject[]} content @param {object} marks */
  #logMessage(content, marks) {
    const { provider, model } = this.#request.config
    const { replayState, usage } = this.#assembler
    const source = { provider, model, ...(replayState !== undefined && { replayState }) }
    const message = createAssistantMessage({ content, source })
    const data = { message, ...marks, ...(usage && { usage }) }
    this.#settle('assistant/message', data, { surfaceOp: 'append' })
    return message
  }

  /** @param {string} eventType @param {object} data @param {object} [surface] */
  #settle(eventType, data, surface) {
    const { seq } = this.#step.log(
      eventType,
      { ...data, stream: [...this.#record.snapshot()] },
      surface,
    )
    this.#end({ kind: 'committed', eventType, seq })
  }

  /** @param {object} outcome */
  #end(outcome) {
    this.#live = false
    this.#frame('end', { index: this.#chunks, outcome })
  }

  /** @param {string} type @param {object} fields */
  #frame(type, fields) {
    const { agent, attachment } = this.#step.turn
    const frame = { type, attemptId: this.#id, revision: ++attachment.revision, ...fields }
    agent.dispatch.emit('agent/assistant-stream', { frame })
  }
}
