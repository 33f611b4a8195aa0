// The row `gungnir-loop`: the service `agentLoop` and its settings.
import { writeSync } from 'node:fs'
import { Service } from '@deepseek-ai/cordis'
import {
  CONFIGURED_AGENT_IDENTITIES_KEY,
  DEFAULT_MAX_PARALLEL_TOOL_CALLS,
  turnBoundaryProjectionDefinition,
} from '@deepseek-ai/dsh-agent-loop'
import z from '@deepseek-ai/schemastery'
import { startConfigured } from './agents/configured.js'
import { inboxProjection } from './agents/inbox.js'
import { Lifecycle } from './agents/lifecycle.js'
import { Link } from './sidecar/link.js'

const count = () => z.number().step(1).min(1)
// States of a cordis fiber. The dead ones are failed, disposed and unloading.
const ACTIVE_STATE = 2
const FIRST_DEAD_STATE = 3
let booting = true

export default class GungnirLoop extends Service {
  static inject = ['agents', 'sessions', 'llm', 'tools', 'systemPrompt', 'sessionProjections']

  static Config = z.object({
    maxParallelToolCalls: count()
      .default(DEFAULT_MAX_PARALLEL_TOOL_CALLS)
      .description('How many parallel-safe tool calls of one step run at once')
      .volatile(),
    agents: z
      .array(
        z.object({
          id: z.string().required(),
          sessionId: z.string().min(1),
          resumeSessionId: z.string(),
          cwd: z.string(),
          provider: z.string(),
          model: z.string(),
          reasoningEffort: z.string().min(1),
          maxTokens: count().max(Number.MAX_SAFE_INTEGER),
        }),
      )
      .default([])
      .description('Agents to start with the host'),
    contract: z.string().description('A contract file for each root session'),
    sidecarTimeoutMs: count()
      .default(30_000)
      .description('How long the Python process may stay silent before it is replaced'),
  })

  holdsDependents = false

  /** @param {Context} ctx @param {Settings} config */
  constructor(ctx, config) {
    super(ctx, 'agentLoop')
    this.config = { ...config }
    this.driverName = 'gungnir'
    const link = (this.link = new Link(ctx, this.config))
    this.loop = mountLoop(ctx, link, this.config)
    ctx.effect(() => ctx.agents.setFactory(this), 'gungnirLoop.setFactory()')
    for (const name of ['provider', 'model']) {
      ctx.systemPrompt.variable(name, (/** @type {HostObject} */ { agent }) => agent?.options[name])
    }
    ctx.inject(['commands'], (/** @type {Context} */ scope) => {
      scope.commands.register({
        name: 'prove',
        description: 'Lock a contract for this session, or show the one in force',
        input: { hint: '[contract file]' },
        handler: (/** @type {HostObject} */ { agent, rawInput }) => link.prove(agent, rawInput),
      })
    })
  }

  /** The host only warns of a row that fails, so a driver that cannot start ends the boot itself. */
  async [Service.init]() {
    const first = booting
    booting = false
    try {
      await this.link.started()
      if (this.config.agents.length > 0) await this.startConfigured()
    } catch (/** @type {any} */ error) {
      if (!first) throw error
      writeSync(2, `gungnir: ${error.message}\n`)
      process.exit(error.exitCode ?? 1)
    }
  }

  async startConfigured() {
    const { ctx } = this.loop
    const hasStorage = ctx.get('sessionPersistence') !== undefined
    const { agents, plans } = await this.link.planAgents({
      entries: this.config.agents,
      launcher: ctx.get(CONFIGURED_AGENT_IDENTITIES_KEY) ?? {},
      hasStorage,
    })
    this.config.agents = agents
    const immediate = []
    for (const plan of plans) {
      const needs = plan.sources.includes('startup') ? [] : ['sessionPersistence']
      if (!hasStorage && needs.length === 0) immediate.push(plan)
      else ctx.inject(['agentLoop', ...needs], () => void startConfigured(this.loop, plan))
    }
    if (immediate.length > 0) this.startAheadOfDependents(immediate)
  }

  /**
   * Start agents once the service is active, and hold back the plugins that wait for it meanwhile.
   * The hold lasts one tick at most, since a listener of a new agent may wait for such a plugin.
   * @param {import('./agents/configured.js').Plan[]} plans
   */
  startAheadOfDependents(plans) {
    const { loop } = this
    const { ctx } = loop
    this.holdsDependents = true
    const stopWatching = ctx.on('internal/status', async (/** @type {HostObject} */ fiber) => {
      if (fiber !== ctx.fiber || fiber.state !== ACTIVE_STATE) return
      stopWatching()
      const started = Promise.all(plans.map((plan) => startConfigured(loop, plan)))
      await Promise.race([started, new Promise(setImmediate)])
      this.holdsDependents = false
      ctx.reflect.notify(['agentLoop'])
    })
  }

  [Service.check]() {
    return !this.holdsDependents
  }

  /** @param {Context} owner @param {HostObject} request */
  createAgent(owner, request) {
    return new Lifecycle(this.loop, owner, 'startup', request).open()
  }

  /** @param {Context} owner @param {HostObject} request */
  resume(owner, request) {
    return new Lifecycle(this.loop, owner, 'resume', request).open()
  }

  /** @param {string} sessionId */
  async create(sessionId, agentOptions = {}, meta = {}) {
    return (await this.createAgent(this.ctx, { sessionId, agentOptions, meta })).agent
  }
}

/** @param {Context} ctx @param {Link} link @param {Settings} settings @returns {Loop} */
function mountLoop(ctx, link, settings) {
  /** @type {Set<Lifecycle>} */
  const lifecycles = new Set()
  const scopes = ctx.plugin(function agentScopes() {})
  let unloaded = false
  let failsACreation = false
  const report = (/** @type {unknown} */ error) => ctx.logger.error(error)
  // These unwind one by one from the last, so agents close while they still have all the rest.
  ctx.effect(function* () {
    yield () => {
      const closing = link.close()
      // A caller may await this before its failed creation. Any real wait would leave that
      // rejection unhandled, so Python is then left to finish by itself.
      return failsACreation ? undefined : closing
    }
    yield ctx.sessionProjections.register(turnBoundaryProjectionDefinition)
    yield ctx.sessionProjections.register(inboxProjection)
    yield scopes.dispose
    yield () => {
      unloaded = true
      failsACreation = [...lifecycles].some(({ isOpen }) => !isOpen)
      return Promise.all([...lifecycles].map((lifecycle) => lifecycle.unload().catch(report)))
    }
  }, 'gungnirLoop.agents()')
  const active = () => !unloaded && ctx.fiber.state < FIRST_DEAD_STATE
  return { ctx, link, settings, lifecycles, scopes: scopes.ctx, active }
}
