// Connects every turn of this host process to one sidecar, and to a new one if that dies.
import { LlmError } from '@deepseek-ai/dsh-llm'
import { cure, takePython } from '../python.js'
import { describeShell } from '../turn/shell.js'
import { Sidecar } from './sidecar.js'

/** @typedef {import('../turn/turn.js').Turn} Turn */

const PROTOCOL = 4
const MESSAGE_CHARS = 1000
const SIGTERM_EXIT = 143

/** @param {string} message */
const driverFailure = (message) => new LlmError(message, 'GUNGNIR_DRIVER')

/** @param {HostObject | undefined} message */
function beginningOf(message) {
  const texts = (message?.content ?? []).map((/** @type {HostObject} */ { text }) => text ?? '')
  return texts.join('\n').slice(0, MESSAGE_CHARS)
}

export class Link {
  #ctx
  #settings
  /** @type {Sidecar | undefined} */
  #sidecar
  /** @type {Promise<void>} */
  #ready = Promise.resolve()
  /** @type {Map<string, Turn>} */
  #turns = new Map()
  /** @type {WeakMap<Turn, string>} */
  #keys = new WeakMap()
  #lastKey = 0
  #contractGiven = false
  #closed = false

  /** @param {Context} ctx @param {Settings} settings */
  constructor(ctx, settings) {
    this.#ctx = ctx
    this.#settings = settings
    ctx.effect(() => {
      // The host answers SIGTERM with exit 0, which under a contract would read as proof.
      const terminated = () => {
        const bound = this.#contractGiven || [...this.#turns.values()].some(({ watch }) => watch)
        if (bound) process.once('exit', () => (process.exitCode ||= SIGTERM_EXIT))
      }
      process.prependListener('SIGTERM', terminated)
      return () => void process.off('SIGTERM', terminated)
    })
  }

  async started() {
    this.#connect()
    await this.#ready
  }

  /** @param {object} settings The arguments of `plan_agents` in Python. */
  async planAgents(settings) {
    const answer = await this.#connect().ask('configured', settings)
    if (answer.message) throw new Error(answer.message)
    return answer
  }

  async close() {
    this.#closed = true
    await this.#sidecar?.close()
  }

  /** Mirrors `Opening` in Python. @param {Turn} turn */
  opened(turn) {
    const { agent, attachment, step } = turn
    const sidecar = this.#connect()
    const key = String(++this.#lastKey)
    this.#turns.set(key, turn)
    this.#keys.set(turn, key)
    const { provider, model, reasoningEffort, maxTokens } = agent.options
    const { header, anchored } = attachment.surface.catchUp()
    sidecar.tell('opened', {
      key,
      session: this.#describe(agent),
      turn: turn.number,
      sources: step.claimed.map((message) => message.source.kind),
      message: beginningOf(step.claimed.find(({ source }) => source.kind === 'user')),
      options: { provider, model, reasoningEffort, maxTokens },
      envelope: header ? { config: header.config, adapterDefaults: header.adapterDefaults } : null,
      anchored,
      mode: attachment.mode,
      hostAdaptive: this.#ctx.get('gungnirAdaptive') !== undefined,
    })
  }

  /** @param {Turn} turn @param {HostObject} reason */
  closed(turn, reason) {
    const key = this.#keys.get(turn)
    if (key && this.#turns.delete(key)) this.#sidecar?.tell('closed', { key, reason })
  }

  /** @param {Turn} turn @param {object} call @returns {Promise<string | null>} */
  screen(turn, call) {
    return this.#connect().ask('screen', { key: this.#keys.get(turn), call })
  }

  /**
   * Resolves to the fields of `CommandAnswer`, or to null if the host is to run the command.
   * @param {import('../turn/turn.js').Turn} turn
   * @param {unknown} call
   */
  answer(turn, call) {
    return this.#connect().ask('answer', { key: this.#keys.get(turn), call })
  }

  /** @param {import('../agents/agent.js').Agent} agent @param {string} argument */
  prove(agent, argument) {
    return this.#connect().ask('prove', { session: this.#describe(agent), argument })
  }

  /** @param {import('../agents/agent.js').Agent} agent */
  #describe({ id, rootId, session }) {
    return { id, root: rootId, workspace: session.header.cwd ?? process.cwd() }
  }

  #connect() {
    // Nobody would close a new sidecar, and it would keep the host from leaving.
    if (this.#closed) throw driverFailure('the driver has been unloaded')
    if (this.#sidecar && !this.#sidecar.death) return this.#sidecar
    const { home } = this.#ctx.get('profileContext')
    const sidecar = new Sidecar(
      takePython(this.#ctx),
      this.#settings.sidecarTimeoutMs,
      (method, args, answer) => this.#handle(method, args, answer),
      ({ message }) => this.#failAll(message),
    )
    const { contract = null } = this.#settings
    const hello = { protocol: PROTOCOL, home, cwd: process.cwd(), contract }
    this.#ready = sidecar.ask('hello', hello).then(
      ({ contractGiven, ...refusal }) => {
        this.#contractGiven = contractGiven
        if (refusal.message === undefined) return
        this.#failAll(refusal.message)
        void sidecar.close()
        throw Object.assign(new Error(refusal.message), refusal)
      },
      (cause) => Promise.reject(new Error(`${cause.message}. ${cure(this.#ctx)}`, { cause })),
    )
    this.#ready.catch(() => {})
    return (this.#sidecar = sidecar)
  }

  /** @param {string} message */
  #failAll(message) {
    const turns = [...this.#turns.values()]
    this.#turns.clear()
    for (const turn of turns) turn.fail(driverFailure(message))
  }

  /** @type {import('./sidecar.js').Handler} */
  #handle(method, args, answer) {
    const turn = this.#turns.get(args.key)
    if (method === 'announce') {
      if (turn && args.name === 'gungnir-loop/state') turn.attachment.mode = args.payload.mode
      const warn = (/** @type {unknown} */ error) => this.#ctx.logger.warn(`${args.name}: ${error}`)
      this.#ctx.parallel(args.name, args.payload).catch(warn)
    }
    if (method === 'silence') answer(turn?.watch?.silentMs ?? 0)
    // What else Python asks of a turn that has just closed stays unanswered; `closed` cancels its wait.
    if (turn === undefined) return
    if (method === 'run') turn.accept({ operations: args.operations, answer })
    if (method === 'interrupt') turn.interrupt(args)
    if (method === 'fail') turn.fail(driverFailure(args.message))
    if (method === 'shell') void describeShell(turn).then(answer)
  }
}
