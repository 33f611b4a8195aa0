// Gives each task to a session of its own, all at once, and prints how each one's last turn ended.
export const inject = ['agents']

export function apply(ctx, { runs }) {
  async function run({ id, cwd, task, ...agentOptions }) {
    const { agent } = await ctx.agents.create({ sessionId: id, meta: { cwd }, agentOptions })
    const content = [{ type: 'text', text: task }]
    agent.followup({ id, role: 'user', content, source: { kind: 'user' } })
    await agent.whenIdle()
    return agent.session.snapshotEvents().findLast(({ type }) => type === 'turn/end').data.reason
  }

  void (async () => {
    await ctx.get('loader').await()
    console.log(JSON.stringify(await Promise.all(runs.map(run))))
    ctx.get('appExit')(0)
  })()
}
