// A closer look at one try, taken only when Python asks. It mirrors the last fields of `Reply`.
import { noting } from './http.js'
import { Repetition } from './repetition.js'

/** @type {WeakMap<HostObject, number>} */
const sizes = new WeakMap()

/** Reasoning is left out, since most servers drop it from the history. @param {HostObject} message */
function sizeOf(message) {
  let size = sizes.get(message)
  if (size === undefined) {
    size = 0
    for (const { type, text, arguments: given } of message.content) {
      if (type !== 'reasoning') size += (text ?? given ?? '').length
    }
    sizes.set(message, size)
  }
  return size
}

/** @param {string} text */
function parses(text) {
  try {
    JSON.parse(text.trim() || '{}')
    return true
  } catch {
    return false
  }
}

export class Inspection {
  /** @type {'repetition' | 'broken-call' | 'no-stop-marker' | undefined} */
  flaw
  #rule
  /** @type {import('./http.js').Exchange} */
  #exchange = {}
  /** @type {Map<number, Repetition>} */
  #repetitions = new Map()
  /** Each call's arguments as the model wrote them. @type {Map<number, string>} */
  #written = new Map()
  #hasBrokenCall = false
  #replyChars = 0

  /** @param {import('./repetition.js').Rule} rule */
  constructor(rule) {
    this.#rule = rule
  }

  /** @template T @param {() => T} work */
  around(work) {
    return noting(this.#exchange, work)
  }

  /** Whether to stop reading after this chunk. @param {HostObject} chunk */
  cutsAt({ type, index, text, argumentsDelta, block }) {
    this.#replyChars += (text ?? argumentsDelta ?? '').length
    if (type === 'tool-call-delta') {
      this.#written.set(index, (this.#written.get(index) ?? '') + argumentsDelta)
    } else if (block?.type === 'tool-call') {
      // One adapter mends what JSON it can, and puts `{}` in place of the rest.
      const given = block.arguments === '{}' ? (this.#written.get(index) ?? '') : block.arguments
      this.#hasBrokenCall ||= !block.id || !block.name || !parses(given)
    } else if (text) {
      const repetition = this.#repetitions.get(index) ?? new Repetition(this.#rule)
      this.#repetitions.set(index, repetition)
      if (repetition.isEndless(text)) this.flaw = 'repetition'
    }
    return this.flaw !== undefined
  }

  /** The failure, if any, of a stream that has ended so. @param {HostObject} finish */
  judge({ kind, failure }) {
    const malformed = (/** @type {string} */ message) => ({ message, code: 'MALFORMED_RESPONSE' })
    if (this.flaw === 'repetition') return malformed('the reply repeats itself without end')
    // The calls of a reply that was cut off, or that failed on its way, are dropped anyway.
    const isWhole = kind !== 'max-tokens' && (!failure || failure.code === 'MALFORMED_RESPONSE')
    if (!isWhole || !this.#hasBrokenCall) return undefined
    this.flaw = 'broken-call'
    return malformed('a tool call has no id, no name, or arguments that are not JSON')
  }

  /** @param {import('./request.js').Request} request @param {HostObject} [failure] */
  summary(request, failure) {
    const { status = failure?.status, retryAfter, unreached } = this.#exchange
    const asked = failure?.providerRetryAfterMs
    return {
      provider: request.config.provider,
      model: request.config.model,
      code: failure?.code,
      status,
      retryAfter: retryAfter ?? (asked && String(asked / 1000)),
      unreached,
      flaw: this.flaw,
      promptChars: request.sent.reduce((sum, message) => sum + sizeOf(message), request.toolsChars),
      replyChars: this.#replyChars,
    }
  }
}
