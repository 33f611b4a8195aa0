// One agent from set-up to teardown. The caller, the owner or the loop may each end it.
import { unlessAborted } from '../turn/abort.js'
import { Agent } from './agent.js'

export const INACTIVE = 'agent loop is not active'

/** @param {string} id @param {unknown} cause */
export const creationAborted = (id, cause) =>
  cause instanceof Error ? cause : new Error(`agent "${id}" creation aborted`, { cause })

/** @param {string} id */
export const ownerGone = (id) =>
  new Error(`agent "${id}" setup aborted: owner disposed during setup`)

/** @param {unknown[]} failures @param {string} summary */
export function throwAll(failures, summary) {
  if (failures.length > 0) throw failures[1] ? new AggregateError(failures, summary) : failures[0]
}

export class Lifecycle {
  #factory
  #stored
  #parent
  #ending = new AbortController()
  /** @type {(() => unknown)[]} */
  #registrations = []
  /** @type {Promise<unknown> | undefined} */
  #publishing
  /** @type {Promise<void> | undefined} */
  #teardown
  /** @type {(() => Promise<void>) | undefined} */
  #leaveLoop
  #leaveOwner

  /**
   * @param {import('./factory.js').Factory} factory
   * @param {Context} owner
   * @param {HostObject} options
   * @param {import('./factory.js').StoredSession} stored
   */
  constructor(factory, owner, { agentOptions = {}, parentAgent, signal }, stored) {
    const { id } = stored.session
    const { maxTokens } = agentOptions
    if (maxTokens !== undefined && !(Number.isSafeInteger(maxTokens) && maxTokens > 0)) {
      throw new TypeError('agent maxTokens must be a positive safe integer')
    }
    owner.fiber.assertActive()
    if (!factory.active) throw new Error(INACTIVE)
    if (signal?.aborted) throw creationAborted(id, signal.reason)

    this.#factory = factory
    this.#stored = stored
    this.#parent = parentAgent
    const agent = (this.agent = new Agent(factory.loop, stored.session, agentOptions, parentAgent))
    factory.lifecycles.add(this)
    for (const cause of [signal, factory.signal]) {
      const abort = () => this.#ending.abort(creationAborted(id, cause.reason))
      cause?.addEventListener('abort', abort, { signal: this.#ending.signal })
    }

    // Nesting the scope under our teardown keeps cordis from unloading it while a turn drains.
    const tearDown = () => this.#tearDown()
    this.#leaveLoop = factory.loop.ctx.effect(function* () {
      yield agent.scope.rawDispose
      yield tearDown
    }, `gungnirLoop.scope(${id})`)
    this.#leaveOwner = owner.effect(
      () => () => {
        this.#ending.abort(ownerGone(id))
        return tearDown().finally(this.#leaveLoop)
      },
      `gungnirLoop.lifecycle(${id})`,
    )
  }

  /**
   * Set the agent up and publish it, or leave no trace of it.
   * @param {((ctx: Context, agent: Agent) => any) | undefined} setup
   * @param {'startup' | 'resume'} source
   */
  async start(setup, source) {
    const { agent } = this
    const { signal } = this.#ending
    try {
      // As maintenance, so that input sent during set-up waits until the agent is published.
      await agent.runMaintenance(async () => {
        try {
          signal.throwIfAborted()
          const staged = await unlessAborted(setup?.(agent.ctx, agent), signal)
          staged?.commit()
          await this.#stored.catchUp()
          await this.#publish(source)
        } catch (error) {
          agent.cancel({ kind: 'disposed' }, { keepInbox: true })
          throw error
        }
      })
    } catch (error) {
      await this.dispose().catch(() => {})
      throw error
    }
    return { agent, dispose: () => this.dispose() }
  }

  async dispose() {
    try {
      await this.#tearDown()
    } finally {
      await Promise.all([this.#leaveOwner(), this.#leaveLoop?.()])
    }
  }

  /** @param {'startup' | 'resume'} source */
  async #publish(source) {
    const { agent } = this
    const { agents } = this.#factory.loop.ctx
    const { signal } = this.#ending
    const published = Promise.withResolvers()
    this.#publishing = published.promise
    try {
      signal.throwIfAborted()
      this.#registrations.unshift(agent.ctx.sessions.enter(agent.session))
      this.#registrations.unshift(agents.enter(agent, this.#parent))
      agent.ctx.sessions.announce(agent.session)
      signal.throwIfAborted()
      await agents.announce(agent, source, signal)
      signal.throwIfAborted()
    } finally {
      this.#publishing = undefined
      published.resolve(undefined)
    }
  }

  #tearDown() {
    return (this.#teardown ??= this.#unwind())
  }

  async #unwind() {
    const { agent } = this
    const why = this.#factory.active ? `agent "${agent.id}" lifecycle disposed` : INACTIVE
    this.#ending.abort(new Error(why))
    if (this.#publishing) await this.#publishing
    const stages = [
      () => {
        agent.cancel({ kind: 'disposed' })
        return agent.whenIdle()
      },
      () => agent.scope.dispose(),
      () => this.#stored.close(),
      () => this.#registrations.forEach((withdraw) => withdraw()),
    ]
    const failures = []
    for (const stage of stages) {
      try {
        await stage()
      } catch (error) {
        failures.push(error)
      }
    }
    this.#factory.lifecycles.delete(this)
    throwAll(failures, `agent "${agent.id}" disposal failed`)
  }
}
