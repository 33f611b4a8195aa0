// Times cancels from inside the host, then keeps many agents at work. One JSON line for each.
import { randomUUID } from 'node:crypto'

export const inject = ['agents']

export function apply(ctx, { cancels, crowd }) {
  async function ask(text) {
    const { agent } = await ctx.agents.create({
      sessionId: randomUUID(),
      meta: { cwd: process.cwd() },
      agentOptions: { provider: 'deepseek-official', model: 'deepseek-flash' },
    })
    const content = [{ type: 'text', text }]
    agent.followup({ id: randomUUID(), role: 'user', content, source: { kind: 'user' } })
    return agent
  }

  async function cancelInMidStream() {
    const agent = await ask('hang')
    await new Promise((resolve) =>
      agent.ctx.on('agent/assistant-stream', ({ frame }) => {
        if (frame.chunk?.type === 'block-end') setImmediate(resolve)
      }),
    )
    const began = performance.now()
    agent.cancel({ kind: 'user' })
    await agent.whenIdle()
    return (performance.now() - began) / 1000
  }

  void (async () => {
    await ctx.get('loader').await()
    const seconds = []
    while (seconds.length < cancels) seconds.push(await cancelInMidStream())
    console.log(JSON.stringify(seconds))
    for (let number = 0; number < crowd; number++) await ask('gather')
  })()
}
