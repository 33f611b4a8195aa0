// Observes a turn for Python. It exists only when Python asks, so other turns have no listeners.
import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { watchHttp } from '../request/http.js'
import { unlessAborted } from './abort.js'

const KEPT_CHARS = 2000

/** Both ends of a long text with a digest for its middle, so that equal texts still compare equal. */
function abridged(/** @type {string} */ text) {
  if (text.length <= 2 * KEPT_CHARS) return text
  const middle = createHash('sha256').update(text.slice(KEPT_CHARS, -KEPT_CHARS)).digest('base64')
  return `${text.slice(0, KEPT_CHARS)}[${middle}]${text.slice(-KEPT_CHARS)}`
}

function abridgedArguments(/** @type {unknown} */ value) {
  const fields = Object.entries(typeof value === 'object' && value !== null ? value : { value })
  const textOf = (/** @type {unknown} */ field) =>
    typeof field === 'string' ? field : JSON.stringify(field)
  return Object.fromEntries(fields.map(([name, field]) => [name, abridged(textOf(field) ?? '')]))
}

export class Watch {
  /** The tools that Python must allow before each call; `*` is all. @type {string[]} */
  screened = []
  /** Python may answer a shell command that holds this text. @type {string | undefined} */
  answered
  /** What to drop from a long result before its digest is taken. @type {RegExp | undefined} */
  noise
  /** @type {import('./masks.js').Masks | undefined} */
  masks
  #turn
  #jobs
  #lastSign = performance.now()
  #excused = 0
  /** Each mirrors `FinishedCall` in Python. @type {unknown[][]} */
  #calls = []
  /** Calls that were made while one of the agent's jobs ran. */
  #besideJob = new Set()
  /** @type {Promise<unknown> | undefined} */
  #subagents
  #change = Promise.withResolvers()
  #listeners

  /** @param {import('./turn.js').Turn} turn */
  constructor(turn) {
    const { ctx, id } = turn.agent
    this.#turn = turn
    this.#jobs = ctx.get('jobs')
    const first = { prepend: true }
    /** @type {(request: unknown, next: () => unknown) => unknown} */
    const askPerson = (_request, next) => this.#excuse(next)
    this.#listeners = [
      watchHttp(turn.agent),
      ctx.on('tools/pre-execute', this.#screen.bind(this), first),
      ctx.on('tools/execute', this.#offer.bind(this)),
      ctx.on('approval/request', askPerson, first),
      ctx.on('user-questions/request', askPerson, first),
      ctx.on('agent/inbox/inserted', () => this.#change.resolve(undefined)),
      this.#jobs?.events.subscribe({ owner: id }, (/** @type {HostObject} */ { type }) => {
        if (type === 'output' || type === 'progress') this.stir()
        if (type === 'settled') this.#change.resolve(undefined)
      }),
    ]
  }

  /** Time since the last sign of life. A pause, or waiting for a person, is none of it. */
  get silentMs() {
    return this.#excused > 0 ? 0 : performance.now() - this.#lastSign
  }

  stir() {
    this.#lastSign = performance.now()
  }

  /** @param {number} ms */
  async pause(ms) {
    await this.#excuse(() => sleep(ms, undefined, { signal: this.#turn.signal }))
  }

  stop() {
    for (const stop of this.#listeners) stop?.()
  }

  /** @param {HostObject} input @param {HostObject} result */
  saw({ callId, name, arguments: given }, { content }) {
    this.stir()
    const parts = content.map(
      (/** @type {HostObject} */ block) => block.text ?? JSON.stringify(block),
    )
    const besideJob = this.#besideJob.delete(callId)
    const whole = parts.join('\n')
    const text = this.noise && whole.length > 2 * KEPT_CHARS ? whole.replace(this.noise, '') : whole
    this.#calls.push([name, abridgedArguments(given), abridged(text), besideJob])
  }

  takeCalls() {
    return this.#calls.splice(0)
  }

  /** Mirrors `Background` in Python. */
  async background() {
    const { agent } = this.#turn
    this.#change = Promise.withResolvers()
    this.#subagents ??= agent.ctx
      .get('subagents')
      ?.waitForChildren(agent)
      .catch(() => {})
      .then(() => {
        this.#subagents = undefined
      })
    await new Promise(setImmediate) // with no child at work, that wait is over by now
    const goal = agent.ctx.get('goals')?.get(agent)
    const armed = goal?.phase === 'active' && goal.activation === 'armed'
    const todos = agent.ctx.get('sessionProjections').stateOf(agent.session, 'todos') ?? []
    return {
      input: agent.inbox.nextStep.length > 0,
      jobs: this.#runningJobs().map(({ id, label }) => [id, abridged(label)]),
      subagents: this.#subagents !== undefined,
      goalRoundsLeft: armed ? goal.maxGoalRounds - goal.roundsStarted : 0,
      todos: todos
        .filter((/** @type {HostObject} */ { status }) => status !== 'completed')
        .map((/** @type {HostObject} */ { content }) => abridged(content)),
    }
  }

  /** Until something has changed since `background`. @param {number} ms */
  async awaitChange(ms) {
    const timer = setTimeout(this.#change.resolve, ms)
    const changes = [this.#change.promise, this.#subagents].filter(Boolean)
    await unlessAborted(Promise.race(changes), this.#turn.signal).finally(() => clearTimeout(timer))
  }

  /** @returns {HostObject[]} */
  #runningJobs() {
    const { id } = this.#turn.agent
    return (this.#jobs?.list(id) ?? []).filter(
      (/** @type {HostObject} */ { owner, status }) =>
        owner === id && (status === 'running' || status === 'stopping'),
    )
  }

  /** A listener rather than an operation, so that calls nested in other tools pass here too. */
  async #screen(/** @type {HostObject} */ call, /** @type {() => unknown} */ next) {
    const { agent, loop, signal } = this.#turn
    if (call.agent !== agent) return next()
    if (this.#runningJobs().length > 0) this.#besideJob.add(call.callId)
    const holdsMask = this.masks?.areIn(call.arguments) ?? false
    const isScreened = this.screened.includes(call.name) || this.screened.includes('*')
    if (!isScreened && !holdsMask) return next()
    const summary = { ...this.#describe(call), holdsMask }
    try {
      const reason = await unlessAborted(loop.link.screen(this.#turn, summary), signal)
      if (reason !== null) return { kind: 'deny', reason }
    } catch {
      return { kind: 'cancel' }
    }
    return next()
  }

  /** Let Python answer a command that the host has allowed, in place of running it. */
  async #offer(/** @type {HostObject} */ call, /** @type {() => unknown} */ next) {
    const { agent, loop, signal } = this.#turn
    const isOffered = call.agent === agent && call.name === 'bash' && this.answered
    if (!isOffered || !String(call.arguments?.command).includes(String(this.answered)))
      return next()
    const summary = this.#describe(call)
    // A shell that keeps its state takes no `workdir`, and gives its results in another form.
    const isStateless = loop.ctx.tools.get(call.name, agent)?.parameters?.properties?.workdir
    const asked = loop.link.answer(this.#turn, { ...summary, isStateless: Boolean(isStateless) })
    const answer = await unlessAborted(asked, signal)
    if (answer === null) return next()
    const value = {
      kind: 'foreground',
      cwd: summary.cwd,
      exitCode: answer.exitCode,
      signal: null,
      timedOut: false,
      aborted: false,
      timeoutMs: 0,
      stdout: { text: answer.output, truncated: answer.isCut },
      stderr: { text: '', truncated: false },
    }
    return { isError: false, value }
  }

  /** Mirrors `PendingCall` in Python. */
  #describe(/** @type {HostObject} */ call) {
    const { ctx, session } = this.#turn.agent
    const cwd = ctx.get('workingDirectory')?.get(session) ?? session.header.cwd
    const after = this.#calls.map(([name]) => name)
    const besideJob = this.#runningJobs().length > 0
    return { name: call.name, arguments: abridgedArguments(call.arguments), cwd, after, besideJob }
  }

  async #excuse(/** @type {() => unknown} */ wait) {
    this.#excused++
    try {
      return await wait()
    } finally {
      this.#excused--
      this.stir()
    }
  }
}
