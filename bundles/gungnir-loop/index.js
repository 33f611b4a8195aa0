// The row `gungnir-loop`: the service `agentLoop` and its settings.
import { writeSync } from 'node:fs'
import { Service } from '@deepseek-ai/cordis'
import {
  CONFIGURED_AGENT_IDENTITIES_KEY,
  DEFAULT_MAX_PARALLEL_TOOL_CALLS,
  turnBoundaryProjectionDefinition,
} from '@deepseek-ai/dsh-agent-loop'
import z from '@deepseek-ai/schemastery'
import { resolveConfigured, startConfigured } from './agents/configured.js'
import { Factory } from './agents/factory.js'
import { inboxProjection } from './agents/inbox.js'
import { Link } from './sidecar/link.js'

const count = () => z.number().step(1).min(1)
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

  /** @param {Context} ctx @param {Settings} config */
  constructor(ctx, config) {
    super(ctx, 'agentLoop')
    const agents = resolveConfigured(config.agents, ctx.get(CONFIGURED_AGENT_IDENTITIES_KEY))
    this.config = { ...config, agents }
    this.driverName = 'gungnir'
    const link = (this.link = new Link(ctx, this.config))
    const factory = (this.factory = new Factory({ ctx, link, settings: this.config }))

    ctx.effect(function* () {
      const unregister = [turnBoundaryProjectionDefinition, inboxProjection].map((projection) =>
        ctx.sessionProjections.register(projection),
      )
      // Yielded effects unwind in reverse, so agents drain while they can still read their inbox.
      yield* unregister
      yield () =>
        factory.close().finally(() => {
          for (const projection of unregister) projection()
          return link.close()
        })
    }, 'gungnirLoop.agents()')
    ctx.effect(() => ctx.agents.setFactory(factory), 'gungnirLoop.setFactory()')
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
    for (const agent of agents) startConfigured(ctx, factory, agent)
  }

  /** The host only warns of a row that fails, so a driver that cannot start ends the boot itself. */
  async [Service.init]() {
    const first = booting
    booting = false
    try {
      await this.link.started()
    } catch (/** @type {any} */ error) {
      if (!first) throw error
      writeSync(2, `gungnir: ${error.message}\n`)
      process.exit(error.exitCode ?? 1)
    }
  }

  /** @param {Context} owner @param {HostObject} options */
  createAgent(owner, options) {
    return this.factory.createAgent(owner, options)
  }

  /** @param {Context} owner @param {HostObject} options */
  resume(owner, options) {
    return this.factory.resume(owner, options)
  }

  /** @param {string} sessionId */
  async create(sessionId, agentOptions = {}, meta = {}) {
    return (await this.factory.createAgent(this.ctx, { sessionId, agentOptions, meta })).agent
  }
}
