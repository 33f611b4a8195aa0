// Puts a text before the user in the consumer's own conversation. The model is never sent it.
import { randomUUID } from 'node:crypto'
import {
  createAssistantMessage,
  createDeveloperMessage,
  createSystemMessage,
} from '@deepseek-ai/dsh-llm'

/** @typedef {{text: string, failed: boolean, asReply: boolean}} Shown */

const APPEND = { surfaceOp: 'append' }

/** As the result of `/prove`, which only the log holds. @param {HostObject} session @param {Shown} shown */
export function showAsCommand(session, { text, failed }) {
  const commandId = `gungnir-${randomUUID()}`
  session.append('command/run', { commandId, name: 'prove', args: '', source: { kind: 'user' } })
  session.append('command/done', { commandId, kind: failed ? 'error' : 'success', text })
}

/**
 * ACP passes on nothing but the model's side. So this is a reply in a step of its own, which an
 * empty message then replaces in the history.
 * @param {import('./turn.js').Turn} turn @param {number} step @param {Shown} shown
 */
export function showAsReply({ agent: { session }, attachment, number }, step, { text }) {
  /** @type {(type: string, data?: object, surface?: object) => HostObject} */
  const log = (type, data, surface) =>
    session.append(type, { turn: number, step, ...data }, surface)
  log('step/start')
  try {
    // A history must begin with a system prompt, or its log cannot be opened again.
    if (attachment.surface.catchUp().prompts.length === 0) {
      log('system/message', { message: createSystemMessage('') }, APPEND)
    }
    const source = { provider: 'gungnir', model: 'prove' }
    const message = createAssistantMessage({ content: [{ type: 'text', text }], source })
    const { seq } = log('assistant/message', { message, stream: [] }, APPEND)
    const empty = createDeveloperMessage({ content: [], source: { kind: 'gungnir' } })
    const surfaceOp = { op: 'replace', startSeq: seq, endSeq: seq }
    log('developer/message', { message: empty }, { surfaceOp, sourceEventSeqs: [seq] })
  } finally {
    log('step/end')
  }
}
