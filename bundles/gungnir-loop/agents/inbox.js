// Pending input. The session log is its only store: every change is an `agent/inbox/spliced`.
import { z } from 'zod'

/** @typedef {'next-turn' | 'next-step'} Queue */
/** @typedef {Record<Queue, readonly HostObject[]>} Queues */

const messages = z.array(z.custom()).readonly()
const schema = z.object({ 'next-turn': messages, 'next-step': messages }).readonly()

/**
 * @param {Queues} queues
 * @param {{target: Queue, start: number, removedCount?: number, inserted: HostObject[]}} splice
 * @returns {Queues}
 */
function spliced(queues, { target, start, removedCount = 0, inserted }) {
  const whole = [start, removedCount].every((number) => Number.isSafeInteger(number) && number >= 0)
  if (!whole || start + removedCount > queues[target].length)
    throw new Error('invalid inbox splice')
  const next = { ...queues, [target]: queues[target].toSpliced(start, removedCount, ...inserted) }
  const seen = new Set()
  for (const { id } of [...next['next-turn'], ...next['next-step']]) {
    if (seen.has(id)) throw new Error(`message "${id}" is already pending`)
    seen.add(id)
  }
  return next
}

export const inboxProjection = {
  key: 'inbox',
  stateVersion: 1,
  stateSchema: schema,
  wire: { viewSchema: schema, view: (/** @type {Queues} */ queues) => queues },
  init: () => ({ 'next-turn': [], 'next-step': [] }),
  /** @param {Queues} queues @param {HostObject} event */
  apply(queues, { type, data, seq }) {
    try {
      return type === 'agent/inbox/spliced' ? spliced(queues, data) : queues
    } catch (cause) {
      throw new Error(`invalid persisted inbox splice at session seq ${seq}`, { cause })
    }
  },
}

/** @param {number} value @param {number} most */
const clamp = (value, most) => Math.min(Math.max(value, 0), most)

export class Inbox {
  #projections
  #session
  #events

  /** @param {HostObject} projections @param {HostObject} session @param {HostObject} events */
  constructor(projections, session, events) {
    this.#projections = projections
    this.#session = session
    this.#events = events
  }

  get nextTurn() {
    return this.#queues['next-turn']
  }

  get nextStep() {
    return this.#queues['next-step']
  }

  get hasPending() {
    return this.nextTurn.length + this.nextStep.length > 0
  }

  /** @param {Queue} target @param {HostObject} message */
  append(target, message) {
    this.splice(target, Infinity, 0, [message])
  }

  /** @param {Queue} target @param {HostObject} message */
  prepend(target, message) {
    this.splice(target, 0, 0, [message])
  }

  /** @param {string} id @param {HostObject} message */
  replace(id, message) {
    return this.#swap(id, [message])
  }

  /** @param {string} id */
  remove(id) {
    return this.#swap(id, [])
  }

  clear() {
    this.splice('next-step', 0, Infinity, [])
    this.splice('next-turn', 0, Infinity, [])
  }

  /**
   * As `Array.prototype.splice`. What it removes counts as discarded.
   * @param {Queue} target @param {number} start @param {number} count @param {HostObject[]} inserted
   */
  splice(target, start, count, inserted) {
    const { length } = this.#queues[target]
    const offset = Math.trunc(start) || 0
    const from = clamp(offset < 0 ? length + offset : offset, length)
    return this.#change(target, from, clamp(Math.trunc(count) || 0, length - from), inserted, true)
  }

  /**
   * Take all the next step's input, and for a new turn one queued prompt after it.
   * @param {Queue} target @param {number} turn
   */
  claim(target, turn) {
    const claimed = this.#change('next-step', 0, this.nextStep.length, [], false)
    if (target === 'next-turn' && this.nextTurn.length > 0) {
      claimed.push(...this.#change('next-turn', 0, 1, [], false))
    }
    for (const message of claimed) this.#events.emit('agent/inbox/claimed', { message, turn })
    return claimed
  }

  /** @returns {Queues} */
  get #queues() {
    const queues = this.#projections.stateOf(this.#session, 'inbox')
    if (queues === undefined) throw new Error(`agent "${this.#session.id}" has no inbox any more`)
    return queues
  }

  /** @param {string} id @param {HostObject[]} replacement */
  #swap(id, replacement) {
    for (const target of /** @type {Queue[]} */ (['next-turn', 'next-step'])) {
      const index = this.#queues[target].findIndex((message) => message.id === id)
      if (index >= 0) return this.splice(target, index, 1, replacement).length > 0
    }
    return false
  }

  /**
   * @param {Queue} target @param {number} start @param {number} count
   * @param {HostObject[]} inserted @param {boolean} discarding
   */
  #change(target, start, count, inserted, discarding) {
    const removed = this.#queues[target].slice(start, start + count)
    if (count + inserted.length === 0) return removed
    const splice = {
      target,
      start,
      ...(count > 0 && { removedCount: count }),
      inserted,
      ...(count > 0 && discarding && { outcome: 'canceled' }),
    }
    spliced(this.#queues, splice) // throws before a splice that could not be replayed is logged
    const { data } = this.#session.append('agent/inbox/spliced', splice)
    for (const message of discarding ? removed : []) {
      this.#events.emit('agent/inbox/discarded', { message })
    }
    for (const message of data.inserted) this.#events.emit('agent/inbox/inserted', { message })
    return removed
  }
}
