// One step, from the claim of its input to its `step/end`.
import { assembleContextFor } from '@deepseek-ai/dsh-agent'
import { ToolCallRecovery } from '@deepseek-ai/dsh-session'
import { renderPrompt } from '@deepseek-ai/dsh-system-prompt'

export class Step {
  begun = false
  open = false
  prompt = ''
  /** @type {HostObject} */
  assembly
  /** What `agent/pre-step` decided. @type {HostObject} */
  decision
  /** @type {import('../request/request.js').Request | undefined} */
  request
  /** @type {import('../request/stream.js').Attempt | undefined} */
  attempt
  /** @type {import('./calls.js').Calls | undefined} */
  calls
  #assembling
  /** Until the assembly has settled. Never rejects. @type {Promise<void> | undefined} */
  #unsettled
  #startSeq = 0

  /**
   * Claims input and starts the assembly at once: both must see the state of this very tick.
   * @param {import('./turn.js').Turn} turn
   * @param {number} number
   * @param {import('../agents/inbox.js').Queue} target
   */
  constructor(turn, number, target) {
    const { agent, signal, loop } = turn
    this.turn = turn
    this.number = number
    this.position = { turn: turn.number, step: number }
    this.claimed = agent.inbox.claim(target, turn.number)
    this.#assembling = loop.ctx.systemPrompt.assemble(assembleContextFor(agent, signal))
    const settled = () => (this.#unsettled = undefined)
    this.#unsettled = this.#assembling.then(settled, settled) // `assemble` reports a failure
  }

  /** @param {string} type @param {object} [data] @param {object} [surface] */
  log(type, data, surface) {
    return this.turn.agent.session.append(type, { ...this.position, ...data }, surface)
  }

  async assemble() {
    this.assembly = await this.#assembling
    this.turn.signal.throwIfAborted()
  }

  async preStep() {
    const { agent, signal, attachment } = this.turn
    const messages = this.claimed
    const offer = () => {
      const context = attachment.surface.newContext(this.assembly)
      return Promise.resolve({
        kind: 'enter',
        messages: context ? [...messages, context] : messages,
      })
    }
    const payload = { messages, ...this.position, signal }
    this.decision = await agent.dispatch.waterfall('agent/pre-step', payload, offer)
    signal.throwIfAborted()
  }

  begin() {
    const { signal } = this.turn
    signal.throwIfAborted()
    this.#startSeq = this.log('step/start').seq
    this.begun = this.open = true
    signal.throwIfAborted()
    this.prompt = renderPrompt(this.assembly)
  }

  end() {
    this.open = false
    this.turn.concluded = this.calls?.concluded ?? false
    this.log('step/end')
  }

  /** What must end before the step is abandoned, if anything. Never rejects. */
  drain() {
    return this.open ? this.calls?.abandon() : this.#unsettled
  }

  /** Close a drained step that will not finish, with a result for every call. */
  abandon() {
    if (!this.open) return
    try {
      this.attempt?.abandon()
      const { session } = this.turn.agent
      const recovery = new ToolCallRecovery()
      for (const event of session.snapshotEvents(this.#startSeq)) recovery.observe(event)
      for (const { type, data, surfaceOp, sourceEventSeqs } of recovery.results()) {
        session.append(type, data, { surfaceOp, sourceEventSeqs })
      }
    } finally {
      this.end()
    }
  }
}
