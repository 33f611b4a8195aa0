// What a consumer can see of each event, as plain data.
import { errorChain, isAgentLoopRequest } from '@deepseek-ai/dsh-llm'

/** The records of `keep_logging`. They are compared in the log, and not as live events. */
export const CHATTER = 'plugin:scenario/chatter'

/**
 * @typedef {object} ObservedEvent
 * @property {string} event
 * @property {string} [session]
 * @property {Record<string, any>} fields
 * @property {boolean} [logged] The event is in the session log too.
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} event
 * @param {any[]} args The listener's arguments.
 * @returns {ObservedEvent | undefined} Nothing for an event that no driver causes.
 */
export function describe(event, args) {
  const [subject, detail] = args
  switch (event) {
    case 'session/event':
      return detail.type === CHATTER ? undefined : describeLogged(subject, detail)
    case 'session/created':
    case 'session/disposed':
      return { event, session: subject.id, fields: {} }
    case 'system-prompt/assemble':
      return { event, session: detail.agent?.id, fields: {}, signal: detail.signal }
    case 'llm/stream':
      return { event, session: subject.sessionId, fields: request(subject), signal: subject.signal }
    case 'tools/pre-execute':
    case 'tools/execute':
    case 'tools/post-execute':
    case 'tools/result':
      return describeCall(event, subject)
    case 'agent-loop/config-start-failed':
      return { event, session: subject.sessionId, fields: { error: failure(subject.error) } }
  }
  if (!event.startsWith('agent/')) return undefined
  const { agent, signal, ...fields } = subject
  if ('error' in fields) fields.error = failure(fields.error)
  if (signal) fields.aborted = signal.aborted
  return { event, session: agent.id, fields: { status: agent.status, ...fields }, signal }
}

/**
 * @param {any} session
 * @param {any} logged
 * @returns {ObservedEvent}
 */
export function describeLogged(session, { type, seq, data, surfaceOp }) {
  const callId = data.callId ?? data.message?.toolCallId ?? data.toolCall?.callId
  const fields = { ...data, callId, seq, surfaceOp }
  return { event: type, session: session.id, fields, logged: true }
}

/**
 * @param {string} event
 * @param {any} exec
 * @returns {ObservedEvent}
 */
export function describeCall(event, exec) {
  const fields = { callId: exec.callId, name: exec.name, arguments: exec.arguments }
  return { event, session: exec.agent?.id, fields, signal: exec.signal }
}

/** @param {any} error */
export function failure(error) {
  return { name: error?.name, code: error?.code, message: errorChain(error) }
}

/** @param {any} options */
function request(options) {
  const { provider, model, maxTokens, reasoningEffort, messages, tools } = options
  return {
    provider,
    model,
    maxTokens,
    reasoningEffort,
    keys: Object.keys(options).sort(),
    marked: isAgentLoopRequest(options),
    frozen: [options, messages, ...messages].every(Object.isFrozen),
    roles: messages.map((/** @type {any} */ message) => message.role),
    tools: tools?.map((/** @type {any} */ tool) => tool.name),
  }
}

/**
 * The twin of `matches` in `expectations.py`.
 * @param {any} pattern
 * @param {any} value
 * @returns {boolean}
 */
export function matches(pattern, value) {
  if (Array.isArray(pattern)) {
    return (
      Array.isArray(value) &&
      value.length === pattern.length &&
      pattern.every((item, index) => matches(item, value[index]))
    )
  }
  if (pattern === null || typeof pattern !== 'object') return pattern === (value ?? null)
  return Object.entries(pattern).every(([key, wanted]) =>
    key === 'contains'
      ? holdsText(value, wanted)
      : value instanceof Object && matches(wanted, value[key]),
  )
}

/**
 * @param {any} value
 * @param {string} text
 * @returns {boolean}
 */
function holdsText(value, text) {
  if (typeof value === 'string') return value.includes(text)
  return value instanceof Object && Object.values(value).some((item) => holdsText(item, text))
}

/**
 * A scenario writes an action or a pattern as `name` or as `{name: argument}`.
 * @param {string | Record<string, any>} item
 * @returns {[string, any]}
 */
export function named(item) {
  return typeof item === 'string' ? [item, undefined] : Object.entries(item)[0]
}
