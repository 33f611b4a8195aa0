// An interactive consumer for tests: one JSON request a line in, one answer a line out.
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'

export const name = 'console'
export const inject = ['agents', 'commands', 'llm', 'sessions']

const write = (message) => process.stdout.write(`${JSON.stringify(message)}\n`)

/** A third party's adapter. The model's name is the stop marker that it sends, or `none`. */
const thirdParty = {
  providerInfo: (id) => ({ id, name: id }),
  providerRetryPolicy() {},
  imageRequestPricing() {},
  listModels: async () => [],
  resolveModel: async (provider, id) => ({ provider, id, name: id }),
  async prepareCall(provider, id) {
    return { model: await this.resolveModel(provider, id), stream: this.stream }
  },
  async *stream({ model }) {
    yield { type: 'text-delta', index: 0, text: 'All done' }
    if (model !== 'none') yield { type: 'finish', reason: { kind: model } }
  },
}

export function apply(ctx) {
  const handles = new Map()
  const heard = []
  ctx.llm.registerAdapter(['third-party'], thirdParty)
  for (const name of ['gungnir-loop/transition', 'gungnir-loop/state', 'gungnir-loop/waiting']) {
    ctx.on(name, (payload) => void heard.push({ name, ...payload }))
  }
  const agentOf = (session) => handles.get(session).agent
  const say = (text) => ({
    id: randomUUID(),
    role: 'user',
    content: [{ type: 'text', text }],
    source: { kind: 'user' },
  })
  const requests = {
    async open({ session, cwd, resume, provider = 'deepseek-official', model = 'deepseek-flash' }) {
      const agentOptions = { provider, model }
      const opening = resume
        ? ctx.agents.resume({ resumeSessionId: session, agentOptions })
        : ctx.agents.create({ sessionId: session, meta: { cwd }, agentOptions })
      handles.set(session, await opening)
    },
    close: ({ session }) => handles.get(session).dispose(),
    command: async ({ session, line }) =>
      (await ctx.commands.execute(agentOf(session), line, [], new AbortController().signal)).result,
    followup: ({ session, text }) => agentOf(session).followup(say(text)),
    steer: ({ session, text }) => agentOf(session).steer(say(text)),
    cancel: ({ session }) => agentOf(session).cancel({ kind: 'user' }),
    async idle({ session }) {
      await agentOf(session).whenIdle()
      await ctx.get('subagents').waitForChildren(agentOf(session))
      await agentOf(session).whenIdle()
    },
    events: ({ session }) => agentOf(session).session.snapshotEvents(),
    heard: ({ session }) => heard.filter(({ agentId }) => agentId === session),
  }
  createInterface({ input: process.stdin })
    .on('line', async (line) => {
      const { id, op, ...args } = JSON.parse(line)
      try {
        await ctx.get('loader').await()
        write({ id, value: (await requests[op](args)) ?? null })
      } catch (error) {
        write({ id, error: String(error) })
      }
    })
    .on('close', () => ctx.get('appExit')(0))
}
