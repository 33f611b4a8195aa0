// Connects a scenario's `when` list to the host's events.
import { symbols } from '@deepseek-ai/cordis'
import { TOOL_RUNTIME_SCHEDULER } from '@deepseek-ai/dsh-tools'
import { describe, describeCall, named } from './events.js'

/** @typedef {import("./play.js").Play} Play */

/** @param {Play} play */
export function installHooks(play) {
  if (play.hooks.length === 0) return
  const events = new Set(['session/event', ...play.hooks.map((hook) => named(hook.at)[0])])
  for (const event of events) {
    const [family, stage] = event.split('/')
    if (family === 'storage' || family === 'service') continue
    const undo =
      family === 'scheduler'
        ? interceptScheduler(play, stage)
        : play.ctx.on(event, listener(play, event), { prepend: true })
    play.registrations.set(`hook ${event}`, undo)
  }
  if ([...events].some((event) => event.startsWith('storage/'))) {
    play.registrations.set('hook storage', interceptStorage(play))
  }
}

/**
 * @param {Play} play
 * @param {string} event
 */
function listener(play, event) {
  return (/** @type {any[]} */ ...args) => {
    const next = typeof args.at(-1) === 'function' ? args.at(-1) : () => undefined
    const observed = describe(event, args)
    if (!observed) return next()
    /** @type {Partial<import("./play.js").Moment>} */
    const moment = {}
    const decide = () => moment.answer ?? (moment.amend ? next().then(moment.amend) : next())
    const acting = play.fireHooks(observed, moment)
    return acting ? acting.then(decide) : decide()
  }
}

/**
 * The tool service turns every failure of a tool or listener into a result, so a failure of the
 * scheduler itself has to be planted in it.
 * @param {Play} play
 * @param {string} stage
 */
function interceptScheduler(play, stage) {
  const scheduler = play.ctx.tools[TOOL_RUNTIME_SCHEDULER]
  const original = scheduler[stage]
  scheduler[stage] = async (/** @type {any} */ exec, /** @type {any} */ result) => {
    await play.reach(describeCall(`scheduler/${stage}`, exec), { exec })
    return original(exec, result)
  }
  return () => {
    scheduler[stage] = original
  }
}

/**
 * Makes moments of what a driver asks of the storage. Each comes once the work is done, so an
 * abort there is too late to prevent it.
 * @param {Play} play
 */
function interceptStorage(play) {
  const storage = play.ctx.sessionPersistence[symbols.original]
  /** @param {string} stage @param {string} session */
  const reach = (stage, session) => play.reach({ event: `storage/${stage}`, session, fields: {} })
  for (const way of ['create', 'open']) {
    storage[way] = async (/** @type {any[]} */ ...args) => {
      const handle = await Object.getPrototypeOf(storage)[way].apply(storage, args)
      if (handle.access !== 'write') return handle
      const close = handle.close.bind(handle)
      for (const stage of ['read', 'append', 'close']) {
        const original = handle[stage].bind(handle)
        handle[stage] = async (/** @type {any[]} */ ...given) => {
          const work = original(...given)
          play.background(work.catch(() => {})) // a driver need not wait for a late close
          const result = await work
          await reach(stage, handle.id)
          return result
        }
      }
      try {
        await reach(way, handle.id)
      } catch (error) {
        await close()
        throw error
      }
      return handle
    }
  }
  return () => delete storage.create && delete storage.open
}
