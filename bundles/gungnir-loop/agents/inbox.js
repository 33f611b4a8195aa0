// Pending input. It is stored nowhere but in the log, as edits that a projection replays.
import { z } from 'zod'

/**
 * @typedef {'next-turn' | 'next-step'} Queue
 * @typedef {Record<Queue, readonly HostObject[]>} Queues
 * @typedef {{target: Queue, start: number, removedCount?: number, inserted: HostObject[]}} Edit
 */

const EDITED = 'agent/inbox/spliced'
const QUEUES = /** @type {Queue[]} */ (['next-turn', 'next-step'])
const messages = z.array(z.custom()).readonly()
const schema = z.object({ 'next-turn': messages, 'next-step': messages }).readonly()

/** @param {Queues} queues @param {Edit} edit @returns {Queues} */
function replay(queues, { target, start, removedCount = 0, inserted }) {
  const spare = queues[target].length - start - removedCount
  if (![start, removedCount, spare].every((count) => Number.isInteger(count) && count >= 0)) {
    throw new Error('invalid inbox splice')
  }
  const edited = { ...queues, [target]: queues[target].toSpliced(start, removedCount, ...inserted) }
  const ids = new Set()
  const twin = QUEUES.flatMap((name) => edited[name]).find(({ id }) => ids.has(id) || !ids.add(id))
  if (twin) throw new Error(`message "${twin.id}" is already pending`)
  return edited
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
      return type === EDITED ? replay(queues, data) : queues
    } catch (cause) {
      throw new Error(`invalid persisted inbox splice at session seq ${seq}`, { cause })
    }
  },
}

/** Every method comes down to `splice`, which is that of an array. */
export class Inbox {
  #agent
  #projections

  /** @param {import('./agent.js').Agent} agent */
  constructor(agent) {
    this.#agent = agent
    this.#projections = agent.ctx.sessionProjections
  }

  get nextTurn() {
    return this.#queues['next-turn']
  }

  get nextStep() {
    return this.#queues['next-step']
  }

  get hasPending() {
    return QUEUES.some((name) => this.#queues[name].length > 0)
  }

  append(/** @type {Queue} */ target, /** @type {HostObject} */ message) {
    this.splice(target, Infinity, 0, [message])
  }

  prepend(/** @type {Queue} */ target, /** @type {HostObject} */ message) {
    this.splice(target, 0, 0, [message])
  }

  replace(/** @type {string} */ id, /** @type {HostObject} */ message) {
    return this.#spliceAt(id, [message])
  }

  remove(/** @type {string} */ id) {
    return this.#spliceAt(id, [])
  }

  clear() {
    for (const name of QUEUES.toReversed()) this.splice(name, 0, Infinity, [])
  }

  /** @param {Queue} target @param {number} start @param {number} count @param {HostObject[]} inserted */
  splice(target, start, count, inserted) {
    const { removed, logged } = this.#edit(target, start, count, inserted, { outcome: 'canceled' })
    this.#tell('discarded', removed)
    this.#tell('inserted', logged)
    return removed
  }

  /** All the next step's input, then one prompt for a new turn. @param {Queue} target @param {number} turn */
  claim(target, turn) {
    const { removed } = this.#edit('next-step', 0, Infinity, [])
    if (target === 'next-turn') removed.push(...this.#edit(target, 0, 1, []).removed)
    this.#tell('claimed', removed, { turn })
    return removed
  }

  /** @returns {Queues} */
  get #queues() {
    const queues = this.#projections.stateOf(this.#agent.session, 'inbox')
    if (queues === undefined) throw new Error(`agent "${this.#agent.id}" has no inbox any more`)
    return queues
  }

  #spliceAt(/** @type {string} */ id, /** @type {HostObject[]} */ inserted) {
    return QUEUES.some((name) => {
      const index = this.#queues[name].findIndex((message) => message.id === id)
      return index >= 0 && this.splice(name, index, 1, inserted)
    })
  }

  /** @param {Queue} target @param {number} from @param {number} count @param {HostObject[]} inserted */
  #edit(target, from, count, inserted, removalMarks = {}) {
    const queue = this.#queues[target]
    const start = queue.length - queue.slice(from).length
    const removed = [...queue].splice(start, count)
    if (removed.length + inserted.length === 0) return { removed, logged: [] }
    const removal = removed.length > 0 && { removedCount: removed.length, ...removalMarks }
    const edit = { target, start, ...removal, inserted }
    replay(this.#queues, edit) // what could not be replayed must not be logged
    return { removed, logged: this.#agent.session.append(EDITED, edit).data.inserted }
  }

  /** @param {string} change @param {HostObject[]} changed @param {object} [more] */
  #tell(change, changed, more) {
    for (const message of changed) {
      this.#agent.dispatch.emit(`agent/inbox/${change}`, { message, ...more })
    }
  }
}
