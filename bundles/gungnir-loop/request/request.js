// One try's request: binds the adapter, reports facts to Python, and logs what Python chose.
import { isDeepStrictEqual } from 'node:util'
import { assembleContextFor } from '@deepseek-ai/dsh-agent'
import {
  LlmError,
  createDeveloperMessage,
  createSystemMessage,
  markAgentLoopRequest,
} from '@deepseek-ai/dsh-llm'
import { canonicalHeader, headerEquals } from '@deepseek-ai/dsh-session'
import { deepFreeze } from '@deepseek-ai/dsh-util-values'
import { CONTEXT_SOURCE, noticeMessage } from './surface.js'

const APPEND = { surfaceOp: 'append' }

/** @param {HostObject[]} [tools] */
const namesOf = (tools = []) => tools.map((tool) => tool.name)

/**
 * What a request's config starts from. Mirrors `ConfigBasis` in Python.
 * @param {import('../turn/turn.js').Turn} turn
 */
export function configBasis({ agent, attachment }) {
  const { provider, model, reasoningEffort, maxTokens } = agent.options
  const { header, anchored } = attachment.surface.catchUp()
  const envelope = header && { config: header.config, adapterDefaults: header.adapterDefaults }
  const options = { provider, model, reasoningEffort, maxTokens }
  return JSON.parse(JSON.stringify({ options, envelope: envelope ?? null, anchored }))
}

/** @param {import('../turn/turn.js').Turn} turn @param {object} basis */
export const basisHolds = (turn, basis) => isDeepStrictEqual(configBasis(turn), basis)

export class Request {
  #step
  #session
  #surface
  /** @type {HostObject} */
  #envelope
  /** @type {HostObject} */
  #tools
  /** @type {HostObject | undefined} */
  #context
  #headerSeq = 0
  /** @type {unknown[]} */
  #groundsOfFacts = []
  /** @type {HostObject | undefined} */
  call
  /** The messages that were sent. @type {readonly HostObject[]} */
  sent = []

  /** @param {import('../turn/step.js').Step} step */
  constructor(step) {
    this.#step = step
    this.#session = step.turn.agent.session
    this.#surface = step.turn.attachment.surface
  }

  get config() {
    return this.#envelope.config
  }

  get toolsChars() {
    return this.#surface.catchUp().toolsJson.length
  }

  get factsAreStale() {
    return this.#surface.grounds().some((now, index) => now !== this.#groundsOfFacts[index])
  }

  /**
   * @param {object} seed
   * @param {HostObject} [override] Wins over the `agent/request` listeners.
   * @param {number} [most] Lowers the limit on the reply's tokens to this.
   */
  async prepare(seed, override, most) {
    const { agent, signal, loop } = this.#step.turn
    const payload = { ...this.#step.position, signal }
    const offer = () => Promise.resolve(deepFreeze(seed))
    let config = await agent.dispatch.waterfall('agent/request', payload, offer)
    signal.throwIfAborted()
    if (override) config = { provider: config.provider, ...override }
    if (!config.provider || !config.model) {
      throw new Error(
        `agent "${agent.id}" has no provider/model: set AgentOptions.provider and ` +
          'AgentOptions.model or supply both via the agent/request waterfall',
      )
    }
    /** @type {(controls: HostObject, model: HostObject) => object} */
    const lower = (controls, { defaultMaxTokens = Infinity }) => ({
      ...controls,
      maxTokens: Math.min(controls.maxTokens ?? defaultMaxTokens, Number(most)),
    })
    try {
      this.call = await loop.ctx.llm.prepareCall(config, signal, most ? lower : undefined)
    } catch (/** @type {any} */ error) {
      // An `llm/stream` listener may serve a route that has no adapter.
      if (!(error instanceof LlmError && error.code === 'NO_ADAPTER')) throw error
    }
    signal.throwIfAborted()
    let { adapterDefaults } = this.call ?? {}
    // A lowered default is still no choice for later requests to inherit.
    if (most && this.call && config.maxTokens === undefined) {
      adapterDefaults = { ...adapterDefaults, maxTokens: true }
    }
    this.#envelope = canonicalHeader({ config: this.call?.config ?? config, adapterDefaults })
  }

  /** A summary whose size does not depend on the history. Mirrors `RequestFacts` in Python. */
  facts() {
    const { assembly, decision, prompt, turn } = this.#step
    const surface = this.#surface
    const scope = assembleContextFor(turn.agent, turn.signal)
    this.#context = surface.newContext(turn.loop.ctx.systemPrompt.refreshContext(assembly, scope))
    turn.signal.throwIfAborted()
    const logged = surface.header
    const sameTools = JSON.stringify(assembly.tools) === surface.toolsJson
    // The logged schemas are frozen already, which spares a walk over them on every step.
    this.#tools = sameTools ? logged?.tools : assembly.tools
    this.#groundsOfFacts = surface.grounds()
    return {
      inputIsContext: decision.messages.map(
        (/** @type {HostObject} */ message) => message.source.kind === CONTEXT_SOURCE,
      ),
      contextIsNew: this.#context !== undefined,
      seriesAsked: decision.startsRequestSeries === true,
      historyRewritten: surface.rewritten,
      promptIsEmpty: prompt === '',
      prompts: surface.prompts.map(({ seq, text }) => [seq, text === '', text === prompt]),
      anchored: surface.anchored,
      hasHeader: logged !== undefined,
      sameConfig: logged !== undefined && headerEquals({ ...logged, tools: [] }, this.#envelope),
      toolChange: sameTools ? null : [namesOf(logged?.tools), namesOf(assembly.tools)],
      updatesTools: this.call?.toolUpdate !== undefined,
      envelope: this.#envelope,
      route: {
        provider: this.config.provider,
        model: this.config.model,
        contextWindow: this.call?.context?.contextWindow,
        systemPromptUpdate: this.call?.systemPromptUpdate,
      },
      loggedRoute: this.#session.requestContext() ?? null,
    }
  }

  /** @param {{replacing?: number, blank?: boolean}} edit */
  logPrompt({ replacing: seq, blank }) {
    const message = createSystemMessage(blank ? '' : this.#step.prompt)
    const replace = {
      surfaceOp: { op: 'replace', startSeq: seq, endSeq: seq },
      sourceEventSeqs: [seq],
    }
    this.#step.log('system/message', { message }, seq === undefined ? APPEND : replace)
  }

  /** @param {number} index */
  logInput(index) {
    this.#session.append('user/message', this.#step.decision.messages[index], APPEND)
  }

  logContext() {
    this.#session.append('user/message', this.#context, APPEND)
  }

  /** @param {{text: string, summary: string, again?: boolean}} notice */
  logNotice(notice) {
    if (!notice.again && this.#surface.notices.has(notice.text)) return
    this.#session.append('user/message', noticeMessage(notice), APPEND)
  }

  /** @param {{reason: string, startsSeries: boolean}} why */
  logHeader({ reason, startsSeries }) {
    const data = { header: this.#header, reason, ...(startsSeries && { startsSeries }) }
    this.#headerSeq = this.#session.append('request/header', data).seq
    this.#surface.anchored = true
  }

  /** @param {{added: string[], removed: string[]}} change */
  logToolChange({ added, removed }) {
    const content = [
      ...added.map((toolName) => ({ type: 'tool-addition', toolName })),
      ...removed.map((toolName) => ({ type: 'tool-removal', toolName })),
    ]
    const message = createDeveloperMessage({ source: { kind: 'tool-registry' }, content })
    const data = { message, ...(added.length > 0 && { headerSeq: this.#headerSeq }) }
    this.#step.log('developer/message', data, APPEND)
  }

  /** @returns {() => AsyncIterable<HostObject>} */
  sender() {
    const { signal, loop } = this.#step.turn
    this.#surface.markRequested()
    signal.throwIfAborted()
    const { config, tools } = this.#header
    this.sent = this.#surface.frozenMessages()
    const request = Object.freeze({
      ...deepFreeze(config),
      messages: this.sent,
      toolHistory: this.#session.toolHistory(),
      ...(tools && { tools: tools === this.#surface.header?.tools ? tools : deepFreeze(tools) }),
      sessionId: this.#session.id,
      signal,
    })
    return () => (this.call ?? loop.ctx.llm).stream(markAgentLoopRequest(request))
  }

  get #header() {
    return canonicalHeader({ ...this.#envelope, tools: this.#tools })
  }
}
