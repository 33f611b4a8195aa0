// A tool that does whatever the scenario's hooks on `probe/run` say.
import { describeCall } from './events.js'

/**
 * @param {string} name
 * @param {() => import("./play.js").Play} currentPlay
 */
export function probeTool(name, currentPlay) {
  return {
    name,
    description: 'Does what the scenario says.',
    parameters: { type: 'object', properties: {} },
    output: {
      schema: { type: 'string' },
      render: (/** @type {unknown} */ _arguments, /** @type {string} */ text) => [
        { type: 'text', text },
      ],
    },
    async execute(/** @type {unknown} */ _arguments, /** @type {any} */ exec) {
      const play = currentPlay()
      await play.reach(describeCall('probe/run', exec), { exec })
      play.record(describeCall('probe/done', exec))
      return `${name} answered ${exec.callId}`
    },
  }
}
