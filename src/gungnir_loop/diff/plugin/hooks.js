// Connects a scenario's `when` list to the host's events.
import { TOOL_RUNTIME_SCHEDULER } from '@deepseek-ai/dsh-tools'
import { describe, describeCall, named } from './events.js'

/** @typedef {import("./play.js").Play} Play */

/** @param {Play} play */
export function installHooks(play) {
  if (play.hooks.length === 0) return
  const events = new Set(['session/event', ...play.hooks.map((hook) => named(hook.at)[0])])
  for (const event of events) {
    const [family, stage] = event.split('/')
    const undo =
      family === 'scheduler'
        ? interceptScheduler(play, stage)
        : play.ctx.on(event, listener(play, event), { prepend: true })
    play.registrations.set(`hook ${event}`, undo)
  }
}

/**
 * @param {Play} play
 * @param {string} event
 */
function listener(play, event) {
  return (/** @type {any[]} */ ...args) => {
    const next = typeof args.at(-1) === 'function' ? args.at(-1) : () => undefined
    const sighting = describe(event, args)
    if (!sighting) return next()
    /** @type {Partial<import("./play.js").Moment>} */
    const moment = {}
    const decide = () => moment.answer ?? (moment.amend ? next().then(moment.amend) : next())
    const acting = play.fireHooks(sighting, moment)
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
    const sighting = describeCall(`scheduler/${stage}`, exec)
    play.record(sighting)
    await play.fireHooks(sighting, { exec })
    return original(exec, result)
  }
  return () => {
    scheduler[stage] = original
  }
}
