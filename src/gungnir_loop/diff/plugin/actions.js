// The verbs of a scenario file. `scenario.schema.yaml` gives each one's argument.
import { createUserMessage } from '@deepseek-ai/dsh-llm'
import { appendPluginRecord, buildForkSeed } from '@deepseek-ai/dsh-session'
import { CHATTER, failure } from './events.js'
import { probeTool } from './probe.js'

/**
 * @typedef {import("./play.js").Play} Play
 * @typedef {import("./play.js").Moment} Moment
 * @typedef {(play: Play, moment: Moment, argument: any) => unknown} Action
 */

export class PlannedFailure extends Error {}

/** @type {Record<string, Action>} */
const LIFECYCLE = {
  create(play, moment, { fork, ...options } = {}) {
    const meta = { cwd: play.script.workspace }
    const sessionId = play.sessionId(options.name ?? 'main')
    if (!fork) return open(play, moment, 'create', { sessionId, meta }, options)
    const { session } = play.agent(moment)
    const events = session.snapshotEvents()
    const last = events.findLastIndex((/** @type {any} */ event) => event.type === fork)
    const request = {
      sessionId,
      meta: { ...meta, parentSession: session.id, isSeeded: true },
      seed: buildForkSeed(events, last),
      inheritedEventCount: last + 1,
    }
    return open(play, moment, 'create', request, options)
  },
  resume(play, moment, options = {}) {
    const resumeSessionId = play.sessionId(options.name ?? 'main')
    return open(play, moment, 'resume', { resumeSessionId }, options)
  },
  use(play, moment, name) {
    Object.assign(moment, { name, agent: undefined })
    if (!play.handles.has(name)) play.handles.set(name, { agent: play.agent(moment) })
  },
  dispose: (play, { name }) => play.handles.get(name)?.dispose?.(),
  dispose_owner: async (play, { name }) => play.askers.get(name)?.owner.dispose(),
  abort_setup: (play, { name }, reason = new PlannedFailure('set-up aborted')) =>
    play.askers.get(name)?.caller.abort(reason),
  reload_driver: (play) => play.driverRow.fiber.restart(),
  unload_driver: (play) => play.driverRow.fiber.dispose(),
  async signal(play, moment, signal) {
    await play.ctx.sessions.flush(play.agent(moment).session)
    process.kill(process.pid, signal)
    await new Promise(() => {}) // the host's own shutdown takes over
  },
}

/** @type {Record<string, Action>} */
const INPUT = {
  followup: (play, moment, text) => play.agent(moment).followup(message(text)),
  steer: (play, moment, text) => play.agent(moment).steer(message(text)),
  inject: (play, moment, text) => play.agent(moment).inject(message(text)),
  ask: (play, moment, text) => play.run([{ followup: text }, 'idle'], moment),
  cancel(play, moment, { keepInbox, ...cause } = {}) {
    play.agent(moment).cancel({ kind: 'user', ...cause }, { keepInbox })
  },
  edit_inbox(play, moment, { text, replacement }) {
    const { inbox } = play.agent(moment)
    const { id } = [...inbox.nextStep, ...inbox.nextTurn].find((m) => m.content[0].text === text)
    return replacement ? inbox.replace(id, message(replacement)) : inbox.remove(id)
  },
  splice_inbox(play, moment, { target, start = 0, count = 0, texts = [], repeat }) {
    const { inbox } = play.agent(moment)
    const again = repeat ? [...inbox.nextStep, ...inbox.nextTurn].slice(0, 1) : []
    const removed = inbox.splice(target, start, count, [...texts.map(message), ...again])
    note(play, moment, 'mark', { name: 'spliced', removed })
  },
  maintenance(play, moment, actions) {
    const job = (/** @type {AbortSignal} */ signal) => play.run(actions, { ...moment, signal })
    play.background(play.agent(moment).runMaintenance(job))
  },
  compact: (play, moment) =>
    play.ctx.get('compaction').compactNow(play.agent(moment), AbortSignal.any([])),
  goal: (play, moment, request) => play.ctx.get('goals').create(play.agent(moment), request),
}

/** @type {Record<string, Action>} */
const SURROUNDINGS = {
  tool(play, moment, { name, present = true }) {
    const { tools } = play.agent(moment).ctx
    replace(play, `tool ${name}`, () => present && tools.register(probeTool(name, () => play)))
  },
  prompt(play, moment, text) {
    const { systemPrompt } = play.agent(moment).ctx
    replace(play, 'prompt', () => systemPrompt.section({ name: 'scenario', order: 1, text }))
  },
  whole_prompt(play, moment, text) {
    const section = { name: 'scenario', order: 1, text, complete: true }
    replace(play, 'prompt', () => play.agent(moment).ctx.systemPrompt.section(section))
  },
  context(play, moment, text) {
    const { systemPrompt } = play.agent(moment).ctx
    replace(play, 'context', () => systemPrompt.context({ name: 'scenario', order: 1, text }))
  },
  options: (play, moment, changes) => void Object.assign(play.agent(moment).options, changes),
  log_header(play, moment, changes) {
    const { session } = play.agent(moment)
    const logged = session.requestHeader()
    const header = { ...logged, config: { ...logged?.config, ...changes } }
    session.append('request/header', { header, reason: logged ? 'change' : 'initial' })
  },
  keep_logging(play, moment) {
    const { ctx, session } = play.agent(moment)
    const text = () => (queueMicrotask(() => appendPluginRecord(session, CHATTER, {})), '')
    replace(play, 'chatter', () => ctx.systemPrompt.context({ name: 'chatter', order: 2, text }))
  },
  fail_to_log(play, moment, refused) {
    const { session } = play.agent(moment)
    const { append } = Object.getPrototypeOf(session)
    session.append = (/** @type {string} */ type, /** @type {unknown[]} */ ...rest) => {
      if (type !== refused) return append.call(session, type, ...rest)
      delete session.append
      throw new PlannedFailure(`no room for ${type}`)
    }
  },
  make_probes_exclusive(play) {
    play.probesOverlap = false
  },
  settings: (play, _moment, changes) => play.ctx.get('settings').update(play.row, changes),
}

/** @type {Record<string, Action>} */
const DECISIONS = {
  reject: answering(() => ({ kind: 'reject' })),
  retry: answering(() => ({ kind: 'retry' })),
  deny: answering((reason) => ({ kind: 'deny', reason })),
  stream: answering(async function* (chunks) {
    for (const chunk of chunks) {
      if (chunk.throw) throw new PlannedFailure(chunk.throw)
      yield chunk
    }
  }),
  amend(_play, moment, { messages, ...changes }) {
    if (messages) changes.messages = messages.map(message)
    moment.amend = (result) => ({ ...result, ...changes })
  },
  conclude_turn: (_play, { exec }) => exec.concludeTurn(),
  add_context: (_play, { exec }, text) => exec.deferContext(message(text)),
  throw(_play, _moment, text) {
    throw new PlannedFailure(text)
  },
}

/** @type {Record<string, Action>} */
const FLOW = {
  idle: (play, moment) => play.agent(moment).whenIdle(),
  microtask: () => Promise.resolve(),
  wait: (play, _moment, pattern) => play.waitFor(pattern),
  wait_for_abort(_play, { signal }) {
    if (!signal) throw new Error('wait_for_abort: nothing can be aborted at this moment')
    if (signal.aborted) return undefined
    return new Promise((resolve) => signal.addEventListener('abort', resolve))
  },
  background: (play, moment, actions) => play.background(play.run(actions, { ...moment })),
  mark: (play, moment, name) => note(play, moment, 'mark', { name }),
  async fails(play, moment, actions) {
    try {
      await play.run(actions, { ...moment })
    } catch (error) {
      return note(play, moment, 'failed', failure(error))
    }
    throw new Error(`these actions did not fail: ${JSON.stringify(actions)}`)
  },
  observe(play, moment) {
    const { id, status, options, inbox, session } = play.agent(moment)
    const registered = play.ctx.agents.get(id) !== undefined
    const state = registered && {
      nextStep: inbox.nextStep,
      nextTurn: inbox.nextTurn,
      turnBoundary: play.ctx.sessionProjections.stateOf(session, 'turnBoundary'),
    }
    const serviceActive = play.ctx.get('agentLoop') !== undefined
    note(play, moment, 'observed', { registered, serviceActive, status, options, ...state })
  },
}

export const ACTIONS = { ...LIFECYCLE, ...INPUT, ...SURROUNDINGS, ...DECISIONS, ...FLOW }

/**
 * Each agent gets a plugin of its own as owner, as a consumer's agents have.
 * @param {Play} play
 * @param {Moment} moment
 * @param {"create" | "resume"} method
 * @param {object} request
 * @param {any} given
 */
async function open(play, moment, method, request, given) {
  const { name = 'main', before = [], setup = [], meanwhile = [], ...options } = given
  const { provider, model } = play.ctx.agentDefaultModel.currentSelection()
  const owner = play.ctx.plugin({ inject: ['agents'], apply() {} })
  await owner
  const caller = new AbortController()
  play.askers.set(name, { owner, caller })
  const { agents } = owner.ctx
  await play.run(before, { name })
  // If this fails, later actions must not go to an agent that was disposed before.
  if (!play.ctx.agents.get(play.sessionId(name))) play.handles.delete(name)
  const opening = agents[method]({
    ...request,
    agentOptions: { provider, model, ...options },
    signal: caller.signal,
    setup(/** @type {any} */ scope, /** @type {any} */ agent) {
      /** @param {string} event */
      const reach = (event) => play.reach({ event, session: agent.id, fields: {} }, { agent })
      scope.effect(() => () => reach('scope/disposed'))
      const staged = { commit: () => void reach('setup/commit') }
      return play.run(setup, { name, agent, signal: caller.signal })?.then(() => staged) ?? staged
    },
  })
  // Until these end, nothing handles a failure of the opening.
  if (meanwhile.length > 0) await play.run(meanwhile, { name })
  play.handles.set(name, await opening)
  Object.assign(moment, { name, agent: undefined })
}

/** @param {string} text */
function message(text) {
  return createUserMessage({ content: [{ type: 'text', text }], source: { kind: 'user' } })
}

/**
 * @param {(argument: any) => unknown} make
 * @returns {Action}
 */
function answering(make) {
  return (_play, moment, argument) => {
    moment.answer = make(argument)
  }
}

/**
 * @param {Play} play
 * @param {string} key
 * @param {() => false | (() => unknown)} register
 */
function replace(play, key, register) {
  play.registrations.get(key)?.()
  play.registrations.set(key, register() || (() => {}))
}

/**
 * @param {Play} play
 * @param {Moment} moment
 * @param {string} event
 * @param {object} fields
 */
function note(play, { name, exec }, event, fields) {
  play.record({ event, session: name, fields: { ...fields, callId: exec?.callId } })
}
