// What an agent can be doing, and what moves it on. docs/internals/driver-rules.md has the same table.

/**
 * @typedef {'wake' | 'lateWake' | 'job' | 'clear' | 'cancel' | 'dispose' | 'carryOn' | 'finish'} Cue
 * @typedef {object} Phase
 * @property {'idle' | 'running'} status What consumers are told.
 * @property {Partial<Record<Cue, string>>} next A cue that is not here changes nothing.
 * @property {boolean} [aborted] A waking message that is sent now is a `lateWake`.
 * @property {boolean} [owesWake] `finish` is followed by `wake`, if input is queued.
 */

/** @param {Phase['next']} next @param {object} [marks] @returns {Phase} */
const turns = (next, marks) => ({
  status: 'running',
  next: { ...next, carryOn: 'running', finish: 'idle' },
  ...marks,
})

/** @param {Phase['next']} next @param {object} [marks] @returns {Phase} */
const job = (next, marks) => ({ status: 'idle', next: { ...next, finish: 'idle' }, ...marks })

const aborted = true
const owesWake = true

/** @type {Record<string, Phase>} */
export const PHASES = {
  idle: { status: 'idle', next: { wake: 'running', job: 'job' } },

  running: turns({ cancel: 'cancelled', dispose: 'closing' }),
  cancelled: turns({ lateWake: 'rewoken' }, { aborted }),
  rewoken: turns({ clear: 'cancelled' }, { aborted, owesWake }),
  closing: turns({}, { aborted }),

  job: job({ wake: 'jobWoken', cancel: 'jobCancelled', dispose: 'jobClosing' }),
  jobWoken: job({ clear: 'job', cancel: 'jobRewoken', dispose: 'jobClosing' }, { owesWake }),
  jobCancelled: job({ wake: 'jobRewoken', lateWake: 'jobRewoken' }, { aborted }),
  jobRewoken: job({ clear: 'jobCancelled' }, { aborted, owesWake }),
  jobClosing: job({}, { aborted }),
}
