// Plays the scenarios of one host run, one after another, and writes down what happens.
import { openSync, readFileSync, writeFileSync, writeSync } from 'node:fs'
import { describe, named } from './events.js'
import { Play } from './play.js'
import { probeTool } from './probe.js'

const EXIT_MS = 60_000

export const name = 'gungnir-scenarios'
export const inject = [
  'agentDefaultModel',
  'agents',
  'sessionProjections',
  'sessions',
  'systemPrompt',
  'tools',
]

/**
 * @typedef {object} Plan
 * @property {string} row The id of the row that must hold the driver.
 * @property {string} timeline The file that gets the records, as JSON lines.
 * @property {string} current The file that tells the scripted model which scenario is on.
 * @property {import("./play.js").Script[]} scripts
 */

/** @param {any} ctx */
export function apply(ctx) {
  /** @type {Plan} */
  const plan = JSON.parse(readFileSync(String(process.env.DSH_GUNGNIR_SCENARIOS), 'utf8'))
  const timeline = openSync(plan.timeline, 'a')
  /** @param {import("./play.js").Script} script */
  const begin = (script) => {
    writeFileSync(plan.current, script.name)
    return new Play(ctx, script, plan.row, (record) => {
      writeSync(timeline, `${JSON.stringify({ scenario: script.name, ...record })}\n`)
    })
  }
  let play = begin(plan.scripts[0])

  // The bus reports each dispatch here, so watching adds no listener and no await to any event.
  ctx.on(
    'internal/dispatch',
    (/** @type {string} */ _mode, /** @type {string} */ event, /** @type {any[]} */ args) => {
      const observed = describe(event, args)
      if (observed) play.record(observed)
      if (event === 'session/created') play.recordSeed(args[0])
    },
    { global: true },
  )
  ctx.tools.register(probeTool('probe', () => play))
  ctx.tools.register({
    ...probeTool('parallel_probe', () => play),
    isConcurrencySafe: () => play.probesOverlap,
  })
  ctx.inject(['agentLoop'], () => {
    const agents = ctx.agents.list().map((/** @type {any} */ { id }) => play.nameOf(id))
    if (play.hooks.some(({ at }) => named(at)[0] === 'service/ready')) {
      void play.reach({ event: 'service/ready', session: 'main', fields: { agents } })
    }
  })
  // The driver's row waits for this, so that configured agents start under watch.
  ctx.provide('gungnirScenarios', true)

  async function playAll() {
    for (const [index, script] of plan.scripts.entries()) {
      if (index > 0) play = begin(script)
      const watchdog = setTimeout(() => {
        play.trouble(`did not end within ${script.timeout} s`)
        process.kill(process.pid, 'SIGKILL')
      }, script.timeout * 1000)
      watchdog.unref()
      play.confirmDriver()
      if (script.headless) return
      watchdog.ref()
      await play.perform()
      clearTimeout(watchdog)
    }
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), EXIT_MS).unref()
    ctx.get('appExit')(0)
  }
  ctx.get('appReady').onReady(() => void playAll())
}
