// What the log says that the model has been told, kept current without rereading the history.
import { createUserMessage } from '@deepseek-ai/dsh-llm'
import { isReplacementSurfaceEvent } from '@deepseek-ai/dsh-session'
import { joinContextSections, renderContextSections } from '@deepseek-ai/dsh-system-prompt'
import { deepFreeze } from '@deepseek-ai/dsh-util-values'

export const CONTEXT_SOURCE = 'runtime-context'
const NOTICE_SOURCE = 'gungnir'
// The host's wire text for a context that has become empty.
const NO_CONTEXT =
  'Current runtime context: none. Earlier runtime-context snapshots no longer apply.'

/** @param {HostObject} message @returns {string | undefined} */
function textOf({ content }) {
  if (content.length === 0) return ''
  return content.length === 1 && content[0].type === 'text' ? content[0].text : undefined
}

/** @param {HostObject} event @param {string} source */
const isFrom = (event, source) => event.type === 'user/message' && event.data.source.kind === source

/** @param {{text: string, summary: string}} notice */
export const noticeMessage = ({ text, summary }) =>
  createUserMessage({
    content: [{ type: 'text', text }],
    source: { kind: NOTICE_SOURCE, form: 'notice', summary },
  })

export class Surface {
  /** This attachment has logged a request header. */
  anchored = false
  /** @type {{seq: number, text: string | undefined}[]} */
  prompts = []
  /** @type {Set<string | undefined>} */
  notices = new Set()
  /** @type {HostObject | undefined} */
  header
  toolsJson = '[]'
  #session
  #read
  #generation
  #requestedGeneration
  #everHadContext
  /** @type {HostObject | undefined} */
  #context
  #frozen = new WeakSet()

  /** @param {HostObject} session */
  constructor(session) {
    this.#session = session
    this.#read = session.seq
    this.#generation = this.#requestedGeneration = session.surface.contentGeneration
    const isContext = (/** @type {HostObject} */ event) => isFrom(event, CONTEXT_SOURCE)
    this.#everHadContext = session.snapshotEvents().some(isContext)
    this.#context = this.#reindex().findLast(isContext)
    this.#readHeader()
  }

  /** History has been rewritten since the last request. */
  get rewritten() {
    return this.#session.surface.contentGeneration !== this.#requestedGeneration
  }

  catchUp() {
    const session = this.#session
    for (; this.#read < session.seq; this.#read++) {
      const event = session.eventAt(this.#read)
      this.#index(event)
      if (event.type === 'request/header') this.#readHeader()
      else if (isFrom(event, CONTEXT_SOURCE)) {
        this.#context = event
        this.#everHadContext = true
      } else if (isReplacementSurfaceEvent(event)) {
        if (event.sourceEventSeqs?.includes(this.#context?.seq)) this.#context = undefined
      }
    }
    if (this.#generation !== session.surface.contentGeneration) this.#reindex()
    return this
  }

  /**
   * A snapshot of the runtime context, unless the model already holds an equal one.
   * @param {HostObject} assembly
   */
  newContext(assembly) {
    this.catchUp()
    const sections = renderContextSections(assembly)
    const text = joinContextSections(sections) || (this.#everHadContext ? NO_CONTEXT : '')
    if (text === (this.#context ? textOf(this.#context.data) : '')) return undefined
    return createUserMessage({
      content: [{ type: 'text', text }],
      source: { kind: CONTEXT_SOURCE, ...(sections.length > 0 && { form: 'snapshot', sections }) },
    })
  }

  /** All in the log that the plan of a request rests on, to be compared by identity. */
  grounds() {
    this.catchUp()
    const route = JSON.stringify(this.#session.requestContext())
    return [this.#generation, this.header, this.prompts.length, this.#context, route]
  }

  markRequested() {
    this.#requestedGeneration = this.#session.surface.contentGeneration
  }

  frozenMessages() {
    const messages = this.#session.deriveMessages()
    for (const message of messages) {
      if (!this.#frozen.has(message)) this.#frozen.add(deepFreeze(message))
    }
    return Object.freeze(messages)
  }

  #readHeader() {
    this.header = this.#session.requestHeader()
    this.toolsJson = JSON.stringify(this.header?.tools ?? [])
  }

  /** @returns {HostObject[]} */
  #reindex() {
    const session = this.#session
    const events = session.surface.nodes.map((/** @type {number} */ seq) => session.eventAt(seq))
    this.#generation = session.surface.contentGeneration
    this.prompts = []
    this.notices.clear()
    for (const event of events) this.#index(event)
    return events
  }

  /** @param {HostObject} event */
  #index(event) {
    if (isFrom(event, NOTICE_SOURCE)) this.notices.add(textOf(event.data))
    if (event.type !== 'system/message') return
    this.prompts.push({ seq: event.seq, text: textOf(event.data.message) })
  }
}
