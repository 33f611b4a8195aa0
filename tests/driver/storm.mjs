// Gives each case of the plan an agent and a task, strikes at the moments that the case names,
// prompts once more, and reports what it saw. A moment is a name and a count, as in `agent/request 2`.
import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'

export const name = 'storm'
export const inject = ['agents', 'agentDefaultModel', 'tools']

const AT_ONCE = 8
const HOOKS = ['system-prompt/assemble', 'agent/pre-step', 'agent/request', 'agent/request-error']

class Case {
  report = { moments: [], struck: [], sent: [], claimed: [], discarded: [], frames: [] }
  calm = false
  #counts = new Map()

  constructor(strikes) {
    this.strikes = strikes
  }

  send(verb, text, kind = 'user') {
    const id = randomUUID()
    this.report.sent.push(id)
    const content = [{ type: 'text', text }]
    this.agent[verb]({ id, role: 'user', content, source: { kind } })
  }

  reach(place, fail = failHere) {
    if (this.calm) return
    this.#counts.set(place, (this.#counts.get(place) ?? 0) + 1)
    const moment = `${place} ${this.#counts.get(place)}`
    this.report.moments.push(moment)
    for (const action of this.strikes[moment] ?? []) {
      this.report.struck.push([moment, action])
      if (action === 'fail') fail()
      else if (action === 'cancel') this.agent.cancel({ kind: 'user' })
      else if (action === 'interrupt') this.agent.cancel({ kind: 'user' }, { keepInbox: true })
      else this.send(action, `${action} at ${moment}`)
    }
  }
}

function failHere() {
  throw new Error('a planned failure')
}

export function apply(ctx) {
  const plan = JSON.parse(readFileSync(process.env.STORM_PLAN, 'utf8'))
  const cases = new Map(Object.entries(plan).map(([id, strikes]) => [id, new Case(strikes)]))
  const caseOf = ({ agent }) => cases.get(agent.id)

  // The Python half announces each await of the driver, and does the failing there itself.
  ctx.on('storm/await', ({ agentId, op }) => cases.get(agentId).reach(`driver/${op}`, () => {}))
  for (const hook of HOOKS) {
    ctx.on(
      hook,
      (...payload) => {
        const subject = payload.find((part) => part?.agent)
        if (subject) caseOf(subject).reach(hook)
        return payload.at(-1)()
      },
      { prepend: true },
    )
  }
  ctx.on('agent/turn-stopping', (event) => caseOf(event).reach('agent/turn-stopping'))
  ctx.on('agent/inbox/discarded', (event) => {
    caseOf(event).report.discarded.push(event.message.id)
  })
  ctx.on('agent/inbox/claimed', (event) => {
    caseOf(event).report.claimed.push([event.message.id, event.turn])
    caseOf(event).reach('agent/inbox/claimed')
  })
  ctx.on('agent/assistant-stream', (event) => {
    const { type } = event.frame
    if (type !== 'chunk') caseOf(event).report.frames.push(type)
  })
  ctx.on('llm/stream', async function* ({ sessionId }, next) {
    for await (const chunk of next()) {
      if (chunk.type === 'finish') cases.get(sessionId).reach('llm/stream')
      yield chunk
    }
  })
  const key = Reflect.ownKeys(ctx.tools).find((each) => each.description?.endsWith('scheduler'))
  const scheduler = ctx.tools[key]
  for (const stage of ['prepare', 'dispatch', 'finalize']) {
    const proceed = scheduler[stage]
    scheduler[stage] = async (call, ...rest) => {
      caseOf(call).reach(`scheduler/${stage}`)
      return proceed(call, ...rest)
    }
  }

  async function play(queue) {
    for (const [sessionId, each] of queue) {
      const { provider, model } = ctx.agentDefaultModel.currentSelection()
      const options = { sessionId, meta: { cwd: process.cwd() }, agentOptions: { provider, model } }
      const { agent, dispose } = await ctx.agents.create(options)
      each.agent = agent
      each.send('followup', 'Do the task')
      await agent.whenIdle()
      each.calm = true
      each.send('inject', 'The storm is over', 'storm-over') // the Python half sees this source
      each.send('followup', 'Are you well?')
      await agent.whenIdle()
      each.report.leftInInbox = agent.inbox.hasPending
      await dispose()
    }
  }

  async function playAll() {
    await ctx.get('loader').await()
    const queue = cases.entries()
    await Promise.all(Array.from({ length: AT_ONCE }, () => play(queue)))
    const reports = [...cases].map(([id, { report }]) => [id, report])
    writeFileSync('reports.json', JSON.stringify(Object.fromEntries(reports)))
    ctx.get('appExit')(0)
  }
  void playAll()
}
