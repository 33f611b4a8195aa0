// Mounted by path for `gungnir run` and `gungnir doctor`, so it can import nothing of the host's.
// It reports to its caller over a socket, and ends the host when that caller asks or is gone.
import { once } from 'node:events'
import { Socket } from 'node:net'

const FORWARDED = ['transition', 'notice', 'checking', 'verdict', 'waiting', 'retry', 'ended']

const CANCEL_GRACE_MS = 4000
const HEARTBEAT_MS = 1000

export const name = 'gungnir-probe'

/** @param {Context} ctx */
export function apply(ctx) {
  // That cache is the host's own, and no command is to inherit it.
  if (process.env.DSH_GUNGNIR_COMPILED) delete process.env.NODE_COMPILE_CACHE
  // These were set only to keep the workspace's .env file from setting them.
  for (const name of process.env.DSH_GUNGNIR_UNSET?.split(' ') ?? []) delete process.env[name]
  const sessionCopy = process.env.DSH_GUNGNIR_COPY_SESSION
  delete process.env.DSH_GUNGNIR_COPY_SESSION
  const caller = new Socket({ fd: Number(process.env.DSH_GUNGNIR_CALLER_FD) }).unref()
  const report = (/** @type {object} */ message) =>
    void caller.write(`${JSON.stringify(message)}\n`)
  caller.on('error', () => {})
  setInterval(() => report({ type: 'alive' }), HEARTBEAT_MS).unref()
  Promise.race(['data', 'close'].map((event) => once(caller, event)))
    .catch(() => {})
    .then(() => shutDown(ctx))
  for (const event of FORWARDED) {
    ctx.on(`gungnir-loop/${event}`, (/** @type {object} */ payload) =>
      report({ ...payload, type: event }),
    )
  }
  ctx.on('session/event', (/** @type {unknown} */ _session, /** @type {HostObject} */ event) => {
    if (event.type !== 'llm/retry') return
    report({
      type: 'retry',
      failure: event.data.failure.message,
      seconds: event.data.delayMs / 1000,
    })
  })
  // A patch could set this only by replacing the user's own settings for the model or its adapter.
  const reasoningEffort = process.env.DSH_GUNGNIR_DEEPSEEK_REASONING
  if (reasoningEffort) {
    ctx.on('agent/request', async (/** @type {unknown} */ _, /** @type {Function} */ next) => {
      const config = await next()
      return config.provider === 'deepseek-official' ? { ...config, reasoningEffort } : config
    })
  }
  void ctx
    .get('loader')
    .await()
    .then(() => sessionCopy && copySession(ctx, JSON.parse(sessionCopy)))
    .then(() => examine(ctx))
    .then(report, (/** @type {unknown} */ error) =>
      report({ type: 'probe-failed', message: String(error) }),
    )
}

/**
 * On a signal alone the host closes its storage before its turns, and leaves the log open.
 * @param {Context} ctx
 */
async function shutDown(ctx) {
  const leave = () => process.kill(process.pid, 'SIGINT')
  const timer = setTimeout(leave, CANCEL_GRACE_MS)
  try {
    const agents = () => ctx.get('agents')?.list() ?? []
    const cancel = (/** @type {HostObject} */ agent) => agent.cancel({ kind: 'user' })
    // A cancelled subagent wakes its parent.
    ctx.on('agent/status', (/** @type {HostObject} */ { agent, status }) => {
      if (status === 'running') cancel(agent)
    })
    await Promise.allSettled(
      agents().map(async (/** @type {HostObject} */ agent) => {
        cancel(agent)
        await agent.whenIdle()
        await ctx.get('sessions').flush(agent.session)
      }),
    )
    // With an agent, the headless app now leaves by itself.
    if (agents().length > 0) return void timer.unref()
  } catch {
    // The host is unloading already.
  }
  clearTimeout(timer)
  leave()
}

/**
 * Stores a session's events under a new id, in another folder. The earlier session is only read.
 * @param {Context} ctx
 * @param {{ earlier: string, id: string, cwd: string }} copy
 */
async function copySession(ctx, { earlier, id, cwd }) {
  const storage = ctx.get('sessionPersistence')
  const source = await storage.open(earlier, 'read')
  const { header, inheritedEventCount } = source
  const events = [...(await source.read(0).finally(() => source.close())).events]
  // The model may have entered a subfolder, whose path still leads to the old place.
  const type = 'working-directory/change'
  if (events.some((event) => event.type === type)) {
    events.push({ type, seq: events.length, time: Date.now(), data: { cwd } })
  }
  const target = await storage.create({ ...header, id, cwd }, { inheritedEventCount })
  await target.append(events).finally(() => target.close())
}

/** Mirrors `HostFacts` in Python. @param {Context} ctx */
async function examine(ctx) {
  const loop = ctx.get('agentLoop')
  const policy = ctx.get('sandboxPolicy')?.resolve()
  const confined = policy !== undefined && policy.mode !== 'danger-full-access'
  const { provider, model } = ctx.get('agentDefaultModel')?.currentSelection() ?? {}
  const [sandboxTrouble, models] = await Promise.all([
    confined
      ? ctx
          .get('sandbox')
          .confine(['true'], policy)
          .then(() => null, String)
      : null,
    // This adapter lists no model while it has no key, and asks nobody for the list.
    provider === 'deepseek-official' ? ctx.get('llm').listModels(provider) : undefined,
  ])
  return {
    type: 'facts',
    driver: loop === undefined ? null : (loop.driverName ?? 'stock'),
    sandboxMode: policy?.mode ?? null,
    sandboxTrouble,
    provider,
    model,
    keyMissing: models?.length === 0,
  }
}
