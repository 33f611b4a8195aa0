// One scenario's part in one host run: its agents, hooks and records.
import { errorChain } from '@deepseek-ai/dsh-llm'
import { ACTIONS, PlannedFailure } from './actions.js'
import { describeLogged, failure, matches, named } from './events.js'
import { installHooks } from './hooks.js'

/**
 * @typedef {string | Record<string, any>} Item An action or a pattern.
 * @typedef {{at: Item, nth?: number | "every", do: Item[]}} Hook
 * @typedef {import("./events.js").ObservedEvent} ObservedEvent
 *
 * @typedef {object} Script
 * @property {string} name
 * @property {string} workspace
 * @property {number} timeout
 * @property {boolean} headless The host's own runner drives, and the play only watches.
 * @property {boolean} lenient An action that fails is recorded, and the next one follows.
 * @property {Item[]} do
 * @property {Hook[]} when
 *
 * @typedef {object} Moment What a list of actions acts on, and what it decides.
 * @property {string} name The agent's name.
 * @property {any} [agent] Stands in for the name while the agent is not yet published.
 * @property {AbortSignal} [signal]
 * @property {any} [exec] The tool call under way.
 * @property {any} [answer] Returned in place of the waterfall's own result.
 * @property {(result: any) => any} [amend] Applied to the waterfall's own result.
 */

export class Play {
  /** @type {Map<string, {agent: any, dispose?: () => Promise<void>}>} */
  handles = new Map()
  /** @type {Map<string, {owner: any, caller: AbortController}>} Who last asked for each agent. */
  askers = new Map()
  /** @type {Map<string, () => unknown>} What the scenario registered, to be undone at its end. */
  registrations = new Map()
  probesOverlap = true
  /** @type {Promise<unknown>[]} */
  #pending = []
  /** @type {{event: string, fields: object}[]} */
  #seen = []
  /** @type {Set<() => void>} */
  #waiters = new Set()
  #write

  /**
   * @param {any} ctx
   * @param {Script} script
   * @param {string} row
   * @param {(record: object) => void} write
   */
  constructor(ctx, script, row, write) {
    this.ctx = ctx
    this.script = script
    this.row = row
    this.#write = write
    this.hooks = script.when.map((hook) => ({ ...hook, matched: 0 }))
    write({ event: 'scenario/begin', fields: {} })
    installHooks(this)
  }

  get driverRow() {
    return [...this.ctx.get('loader').entries()].find(({ options }) => options.id === this.row)
  }

  /** @param {string} name */
  sessionId(name) {
    return `${this.script.name}.${name}`
  }

  /** @param {string} [sessionId] */
  nameOf(sessionId = '') {
    const prefix = this.sessionId('')
    return sessionId.startsWith(prefix) ? sessionId.slice(prefix.length) : sessionId
  }

  /** @param {Moment} moment */
  agent({ name, agent }) {
    const found =
      agent ??
      this.ctx.agents.get(this.sessionId(name)) ??
      this.ctx.agents.get(name) ??
      this.handles.get(name)?.agent
    if (!found) throw new Error(`there is no agent "${name}"; create or resume it first`)
    return found
  }

  /** @param {ObservedEvent} observed */
  record({ event, session, fields, logged }) {
    const initiator = this.#initiator()
    const record = { event, fields: { ...fields, agent: this.nameOf(session), initiator } }
    this.#write({ ...record, logged })
    this.#seen.push(record)
    for (const waiter of this.#waiters) waiter()
  }

  /**
   * Seeds and repairs enter a log before it has listeners.
   * @param {any} session
   */
  recordSeed(session) {
    for (const event of session.snapshotEvents()) this.record(describeLogged(session, event))
  }

  /**
   * A moment that is no event of the host's.
   * @param {ObservedEvent} observed
   * @param {Partial<Moment>} moment
   */
  reach(observed, moment = {}) {
    this.record(observed)
    return this.fireHooks(observed, moment)
  }

  /** @param {string} message */
  trouble(message) {
    this.#write({ event: 'scenario/trouble', fields: { message } })
  }

  /** The host skips a bundle that it cannot load, and one driver would be compared with itself. */
  confirmDriver() {
    const row = this.driverRow
    if (row?.disabled || !row?.fiber || !this.ctx.get('agentLoop')) {
      this.trouble(`the driver's row ${this.row} is not active`)
    }
  }

  /**
   * Nothing to wait for, if a matching record is already there.
   * @param {Item} pattern
   * @returns {Promise<void> | undefined}
   */
  waitFor(pattern) {
    const [wanted, fields] = named(pattern)
    /** @param {{event: string, fields: object}} record */
    const fits = (record) => record.event === wanted && matches(fields ?? {}, record.fields)
    if (this.#seen.some(fits)) return undefined
    return new Promise((resolve) => {
      const waiter = () => {
        if (!fits(this.#seen[this.#seen.length - 1])) return
        this.#waiters.delete(waiter)
        resolve()
      }
      this.#waiters.add(waiter)
    })
  }

  /**
   * Actions follow one another in the same tick until one of them has to wait.
   * @param {Item[]} actions
   * @param {Moment} moment
   * @returns {Promise<void> | undefined}
   */
  run(actions, moment) {
    for (const [index, action] of actions.entries()) {
      const outcome = this.#act(action, moment)
      if (outcome instanceof Promise) {
        return outcome.then(() => this.run(actions.slice(index + 1), moment))
      }
    }
    return undefined
  }

  /**
   * @param {ObservedEvent} observed
   * @param {Partial<Moment>} moment Gets the hooks' decisions.
   * @returns {Promise<void> | undefined}
   */
  fireHooks({ event, session, fields, signal }, moment) {
    const name = this.nameOf(session)
    const actions = this.hooks.flatMap((hook, index) => {
      const [wanted, pattern] = named(hook.at)
      if (wanted !== event || !matches(pattern ?? {}, { ...fields, agent: name })) return []
      if (hook.nth !== 'every' && ++hook.matched !== (hook.nth ?? 1)) return []
      this.#write({ event: 'scenario/hook', fields: { index } })
      return hook.do
    })
    /** @param {unknown} error */
    const pass = (error) => {
      if (!(error instanceof PlannedFailure)) this.trouble(`at ${event}: ${errorChain(error)}`)
      throw error
    }
    try {
      const outcome = this.run(actions, Object.assign(moment, { name, signal }))
      if (outcome) this.#pending.push(outcome.catch(pass).catch(() => {}))
      return outcome
    } catch (error) {
      return pass(error)
    }
  }

  /**
   * The scenario does not end before this has.
   * @param {Promise<unknown> | undefined} work
   */
  background(work) {
    /** @param {unknown} error */
    const failed = (error) => this.script.lenient || this.trouble(errorChain(error))
    if (work) this.#pending.push(work.catch(failed))
  }

  async perform() {
    try {
      await this.run(this.script.do, { name: 'main' })
      do {
        await Promise.all(this.#pending.splice(0))
        for (const { agent } of this.handles.values()) await agent.whenIdle()
      } while (this.#pending.length > 0)
    } catch (error) {
      this.trouble(errorChain(error))
    }
    try {
      for (const [name, handle] of this.handles) {
        if (this.ctx.agents.get(handle.agent.id)) await this.run(['observe'], { name })
        if (handle.dispose) await this.run(['dispose'], { name })
      }
      for (const { owner } of this.askers.values()) await owner.dispose()
      for (const undo of this.registrations.values()) await undo()
    } catch (error) {
      this.trouble(errorChain(error))
    }
    this.#write({ event: 'scenario/end', fields: {} })
  }

  /** @param {Item} action @param {Moment} moment */
  #act(action, moment) {
    const [name, argument] = named(action)
    const act = () => ACTIONS[name](this, moment, argument ?? undefined)
    if (!this.script.lenient || name === 'throw' || name === 'microtask') return act()
    /** @param {unknown} error */
    const note = (error) =>
      this.record({ event: 'failed', session: moment.name, fields: failure(error) })
    try {
      const outcome = act()
      return outcome instanceof Promise ? outcome.catch(note) : outcome
    } catch (error) {
      return note(error)
    }
  }

  #initiator() {
    try {
      return this.nameOf(this.ctx.agents.currentInitiator()?.id) || undefined
    } catch {
      return undefined // the registry is gone once the host shuts down
    }
  }
}
